//! The `files` and `newest` settings, which choose among the files of a folder or a zip.

use wildmatch::WildMatch;

use crate::{Code, Error, Settings, clip};

/// Which files make up a feed.
#[derive(Clone, Debug)]
pub struct FilePattern {
    pattern: WildMatch,
    is_newest: bool,
    max_files: u64,
}

impl FilePattern {
    /// The pattern of these settings, if they have one. `newest` alone chooses among all files.
    pub fn new(settings: &Settings) -> Option<FilePattern> {
        let is_newest = settings.newest == Some(true);
        let pattern = settings.files.as_deref().or(is_newest.then_some("*"))?;
        Some(FilePattern {
            pattern: WildMatch::new_case_insensitive(pattern),
            is_newest,
            max_files: settings.max_pages(),
        })
    }

    /// Whether a file's path or name fits. A hidden file never does, since uploads in progress are often hidden.
    pub fn matches(&self, path: &str) -> bool {
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        !name.is_empty()
            && !name.starts_with('.')
            && (self.pattern.matches(name) || self.pattern.matches(path))
    }

    /// Puts the matching `files` in the order of their names, or keeps the latest. `describe` gives a file's name and
    /// its time of modification.
    pub fn choose<F, T: Ord>(
        &self,
        mut files: Vec<F>,
        describe: impl Fn(&F) -> (&str, T),
    ) -> Result<Vec<F>, Error> {
        files.sort_by(|a, b| describe(a).0.cmp(describe(b).0));
        if self.is_newest {
            files = files.into_iter().max_by_key(|file| describe(file).1).into_iter().collect();
        }
        if files.is_empty() {
            let cause = format!("no file matches {:?}", clip(self.pattern.pattern().as_str(), 200));
            return Err(Error::new(Code::File, cause)
                .hint("check `files`; nothing is removed while there is no file"));
        }
        if files.len() as u64 > self.max_files {
            let cause = format!("more than {} files match", self.max_files);
            return Err(Error::new(Code::TooLarge, cause).hint("narrow `files`, or raise `max_pages`"));
        }
        Ok(files)
    }
}
