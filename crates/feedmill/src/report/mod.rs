//! A feed's problems as a file for its publisher.

mod csv;
#[cfg(feature = "sheets")]
mod plain_words;
#[cfg(feature = "sheets")]
mod xlsx;

use feedmill_engine::query::ProblemReport;
use feedmill_model::Error;

#[derive(Clone, Copy)]
pub enum ReportFormat {
    Csv,
    Xlsx,
}

impl ReportFormat {
    pub fn write(self, report: &ProblemReport) -> Result<Vec<u8>, Error> {
        match self {
            ReportFormat::Csv => Ok(csv::write(report)),
            #[cfg(feature = "sheets")]
            ReportFormat::Xlsx => xlsx::write(report).map_err(|error| {
                Error::new(feedmill_model::Code::Internal, format!("the report cannot be written: {error}"))
            }),
            #[cfg(not(feature = "sheets"))]
            ReportFormat::Xlsx => {
                let error = Error::new(
                    feedmill_model::Code::BadCommand,
                    "this build lacks the Cargo feature `sheets`",
                );
                Err(error.hint("ask for CSV"))
            }
        }
    }
}
