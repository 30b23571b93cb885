//! A feed that is huge or costly stays within its limits, and costs only itself.
