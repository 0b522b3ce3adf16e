//! Tries a new configuration: builds the project and lists its tests, but runs none.

use anyhow::{Result, anyhow};
use whybroke_sources::Version;
use whybroke_wording::{count, one_line, printable};

use crate::analysis::Analysis;
use crate::config;
use crate::engine::Stop;

/// Says how it went. The build is the one that an analysis starts with, so it is not wasted.
pub(super) fn describe() -> Result<String> {
    match tests() {
        Ok(count) => Ok(format!("Tried it: the project builds, and has {count}.")),
        Err(error) if error.is::<Stop>() => Err(error),
        Err(error) => Ok(printable(format!(
            "Tried it, and it does not work yet; edit {}. The error: {error:#}",
            config::FILE
        ))),
    }
}

fn tests() -> Result<String> {
    let (options, bad) =
        (config::options(&[])?, Version::resolve(None, &std::env::current_dir()?)?);
    let mut analysis = Analysis::open(&options, None, bad)?;
    let target = analysis.own.bad;
    analysis.build(&[target], None)?.map_err(|it| anyhow!(it.message))?;
    let tests =
        [options.suite.ask_frameworks(&analysis.built(target)?.root)?, analysis.suite.tests]
            .concat();
    let unbuilt = Vec::from_iter(tests.iter().filter(|it| whybroke_test_runner::is_unbuilt(it)));
    let lack = unbuilt.first().map(|it| {
        format!(
            ". The key `build` does not make the programs of {}, such as {}; add their targets",
            unbuilt.len(),
            one_line(&it.name)
        )
    });
    Ok(count(tests.len(), "test") + &lack.unwrap_or_default())
}
