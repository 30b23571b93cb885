//! A row that cannot be read costs only itself.
