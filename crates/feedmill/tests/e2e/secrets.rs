//! Secrets from variables stay out of the database.
