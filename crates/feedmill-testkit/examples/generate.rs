//! Writes two versions of a catalogue (such as `old.xml` and `new.xml`) and `truth.json`.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use feedmill_testkit::{Catalogue, Layout};

const USAGE: &str =
    "usage: generate DIR [--products N] [--churn SHARE] [--seed N] [--format xml|csv|json|jsonl] [--shuffle]";

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = env::args().skip(1);
    let dir = PathBuf::from(args.next().filter(|dir| !dir.starts_with('-')).ok_or(USAGE)?);
    let (mut products, mut churn, mut seed, mut shuffle) = (200_000, 0.01, 1, false);
    let mut layouts = Layout::ALL.to_vec();
    while let Some(flag) = args.next() {
        let mut value = || args.next().ok_or(USAGE);
        match flag.as_str() {
            "--products" => products = value()?.parse()?,
            "--churn" => churn = value()?.parse()?,
            "--seed" => seed = value()?.parse()?,
            "--shuffle" => shuffle = true,
            "--format" => {
                let format = value()?;
                layouts.retain(|layout| layout.extension() == format);
            }
            _ => return Err(USAGE.into()),
        }
    }
    if layouts.is_empty() || !(0.0..=1.0).contains(&churn) {
        return Err(USAGE.into());
    }

    fs::create_dir_all(&dir)?;
    let save = |catalogue: &Catalogue, name: &str| {
        let path = |layout: Layout| dir.join(name).with_extension(layout.extension());
        layouts.iter().try_for_each(|&layout| catalogue.save(layout, path(layout)))
    };
    let mut catalogue = Catalogue::new(products, seed);
    save(&catalogue, "old")?;
    let truth = catalogue.evolve(churn);
    if shuffle {
        catalogue.shuffle();
    }
    save(&catalogue, "new")?;
    // Written last, so that its presence means that the set is whole.
    Ok(fs::write(dir.join("truth.json"), truth.to_json().to_string())?)
}
