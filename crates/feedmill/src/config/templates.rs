//! How a setting's text was written, so that a secret given as `${NAME}` is stored as that reference.

use feedmill_model::Settings;

/// The texts of one setting that refer to variables, each as written and as expanded.
#[derive(Clone, Default)]
pub struct Templates(Vec<(String, String)>);

impl Templates {
    pub fn add(&mut self, written: &str, expanded: &str) {
        if written != expanded {
            self.0.push((written.to_owned(), expanded.to_owned()));
        }
    }

    /// Tells each secret of `setting` how it was written.
    pub fn attach_to(&self, mut setting: Settings) -> Settings {
        setting.visit_secrets(|_, mut secret| {
            if let Some((written, _)) = self.0.iter().find(|(_, expanded)| expanded == secret.expose()) {
                secret.set_template(written);
            }
        });
        setting
    }
}
