//! The `files` and `newest` settings, which choose among the files of a folder or a zip.

use wildmatch::WildMatch;

use crate::{Code, Error, Settings, clip};

/// What upload and download programs add to the name of a file until it is finished.
const UNFINISHED_ENDINGS: [&str; 12] = [
    ".part",
    ".partial",
    ".filepart",
    ".tmp",
    ".temp",
    ".crdownload",
    ".download",
    ".upload",
    ".uploading",
    ".inprogress",
    ".incomplete",
    "~",
];
/// How the names of hidden files, and of the lock files of spreadsheet programs, start.
const HIDDEN_STARTS: [&str; 2] = [".", "~$"];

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

    /// Whether only the file that was changed last counts.
    pub fn is_newest(&self) -> bool {
        self.is_newest
    }

    /// Whether it names files in folders below the source.
    pub fn has_folders(&self) -> bool {
        self.pattern.pattern_chars().contains(&'/')
    }

    /// Whether a file's path or name fits. A hidden file never does, and an unfinished one only if the pattern
    /// names its ending.
    pub fn matches(&self, path: &str) -> bool {
        let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
        let ends_in = |text: &str, ending: &str| text.to_lowercase().ends_with(ending);
        let is_unfinished =
            |ending: &&str| ends_in(name, ending) && !ends_in(&self.pattern.pattern(), ending);
        !name.is_empty()
            && !HIDDEN_STARTS.iter().any(|start| name.starts_with(start))
            && !UNFINISHED_ENDINGS.iter().any(is_unfinished)
            && (self.pattern.matches(name) || self.pattern.matches(path))
    }

    /// The error for a source in which no file matches.
    pub fn no_match(&self) -> Error {
        let cause = format!("no file matches {:?}", clip(self.pattern.pattern().as_str(), 200));
        Error::new(Code::File, cause).hint("check `files`; nothing is removed while there is no file")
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
            return Err(self.no_match());
        }
        if files.len() as u64 > self.max_files {
            let cause = format!("more than {} files match", self.max_files);
            return Err(Error::new(Code::TooLarge, cause).hint("narrow `files`, or raise `max_pages`"));
        }
        Ok(files)
    }
}
