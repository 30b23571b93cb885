//! The example workers.
