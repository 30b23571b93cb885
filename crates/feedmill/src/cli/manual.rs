//! `completions` and `man`: what is made from the definition of the command line.

use std::io::Write;
use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;
use feedmill_model::{Code, Error};

use super::args::Cli;
use super::exit::{CommandResult, Exit};
use crate::terminal;

pub fn completions(shell: Shell) -> CommandResult {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "feedmill", &mut script);
    terminal::print(|out| out.write_all(&script))?;
    Ok(Exit::Success)
}

pub fn man(folder: &Path) -> CommandResult {
    let written =
        std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.map_err(|error| {
        Error::new(Code::File, format!("cannot write the man pages: {error}"))
            .at(folder.display().to_string())
            .hint("choose a folder that this user may write to")
    })?;
    Ok(Exit::Success)
}
