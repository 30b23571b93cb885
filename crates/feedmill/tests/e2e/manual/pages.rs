//! The README and the pages of docs/, split into prose and fenced blocks.

use std::fs;
use std::path::{Path, PathBuf};

use crate::workers::root;

pub struct Page {
    /// The path from the repository's root.
    pub name: String,
    pub text: String,
    /// The lines outside fenced blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The page and line, for a failure's message.
    pub place: String,
    pub language: String,
    pub text: String,
}

pub fn pages() -> Vec<Page> {
    let files = fs::read_dir(root("docs")).unwrap().map(|file| file.unwrap().file_name());
    let mut names = Vec::from_iter(files.map(|file| format!("docs/{}", file.to_str().unwrap())));
    names.retain(|name| name.ends_with(".md"));
    names.push("README.md".to_owned());
    names.sort();
    names.iter().map(|name| Page::read(name)).collect()
}

impl Page {
    pub fn read(name: &str) -> Page {
        let text = fs::read_to_string(root(name)).unwrap();
        let mut prose = String::new();
        let mut blocks = Vec::new();
        let mut open: Option<Block> = None;
        for (index, line) in text.lines().enumerate() {
            match (line.trim_start().strip_prefix("```"), &mut open) {
                (Some(_), Some(_)) => blocks.extend(open.take()),
                (Some(language), None) => {
                    let place = format!("{name}:{}", index + 1);
                    open = Some(Block { place, language: language.to_owned(), text: String::new() });
                }
                (None, Some(block)) => block.text += &format!("{line}\n"),
                (None, None) => prose += &format!("{line}\n"),
            }
        }
        assert!(open.is_none(), "{name} does not close its last block");
        Page { name: name.to_owned(), text, prose, blocks }
    }

    pub fn blocks_in<'a>(&'a self, language: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.language == language)
    }

    /// What the prose has between backticks.
    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// The targets of its links and images, without those on the web.
    pub fn links(&self) -> Vec<String> {
        let without_code = String::from_iter(self.prose.split('`').step_by(2));
        let targets = without_code.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        targets.filter(|target| !target.starts_with("https://")).map(str::to_owned).collect()
    }

    /// Where a link's file is, from the repository's root.
    pub fn resolve(&self, file: &str) -> PathBuf {
        let own = Path::new(&self.name);
        if file.is_empty() { own.to_owned() } else { own.with_file_name(file) }
    }

    /// The anchors that GitHub gives its headings.
    pub fn anchors(&self) -> Vec<String> {
        let anchor = |heading: &str| {
            let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
            words.replace(|it: char| !it.is_alphanumeric() && it != '-' && it != '_', "")
        };
        self.prose.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
    }
}
