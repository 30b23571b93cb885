-- The config file's profiles, as a JSON object of settings by name.
ALTER TABLE meta ADD COLUMN profiles TEXT NOT NULL DEFAULT '{}';
