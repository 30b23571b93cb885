//! A feed's problems as a workbook. What comes from the feed is written as text, so no key becomes a number or a formula.

use std::collections::BTreeMap;

use feedmill_engine::query::ProblemReport;
use feedmill_model::{Problem, clip, printable};
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::plain_words::explain;

/// Well below what a cell can hold.
const MAX_CELL_CHARS: usize = 2000;
const LINE_COLUMN: u16 = 7;

pub fn write(report: &ProblemReport) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    list(workbook.add_worksheet().set_name("Problems")?, report)?;
    summary(workbook.add_worksheet().set_name("Summary")?, report)?;
    workbook.save_to_buffer()
}

fn list(sheet: &mut Worksheet, report: &ProblemReport) -> Result<(), XlsxError> {
    let key =
        if report.key_fields.is_empty() { "Identifier".to_owned() } else { report.key_fields.join(" | ") };
    let columns = [
        (&*key, 18),
        ("Product", 40),
        ("What is wrong", 60),
        ("Your field", 18),
        ("Its value", 22),
        ("What to do", 44),
        ("File", 20),
        ("Line", 8),
    ];
    head(sheet, &columns)?;
    // The format keeps a key as text when somebody edits its cell, too.
    let as_text = Format::new().set_num_format("@");
    for (row, problem) in (1..).zip(&report.problems) {
        let (wrong, advice) = explain(problem);
        let Problem { key, title, field, source, value, part, line, .. } = problem;
        let [key, title, field, value, part] =
            [key, title, &source.clone().or(field.clone()), value, part].map(Option::clone);
        for (column, text) in
            (0..).zip([key, title, Some(wrong), field, value, Some(advice.to_owned()), part])
        {
            sheet.write_string_with_format(row, column, cell(&text.unwrap_or_default()), &as_text)?;
        }
        sheet.write(row, LINE_COLUMN, line.and_then(|line| u32::try_from(line).ok()))?;
    }
    let rows = report.problems.len() as u32;
    let unlisted: u64 = report.unlisted().iter().map(|(_, count)| count).sum();
    if unlisted > 0 {
        sheet.write_string(
            rows + 2,
            2,
            format!("{unlisted} more problems are not listed. The sheet Summary counts them."),
        )?;
    }
    sheet.autofilter(0, 0, rows, LINE_COLUMN).map(drop)
}

fn summary(sheet: &mut Worksheet, report: &ProblemReport) -> Result<(), XlsxError> {
    head(sheet, &[("What is wrong", 80), ("How often", 12), ("Listed", 12)])?;
    let mut listed = BTreeMap::<String, u64>::new();
    report.problems.iter().for_each(|problem| *listed.entry(explain(problem).0).or_default() += 1);
    let listed = listed.into_iter().map(|(wrong, count)| (wrong, count, count));
    let unlisted = report.unlisted().into_iter().map(|(code, count)| {
        let last = report.problems.iter().rfind(|problem| problem.code == code);
        (format!("More such as: {}", last.map_or_else(|| code.to_owned(), |last| explain(last).0)), count, 0)
    });
    for (row, (wrong, count, listed)) in (1..).zip(listed.chain(unlisted)) {
        sheet.write_string(row, 0, cell(&wrong))?.write(row, 1, count as f64)?.write(
            row,
            2,
            listed as f64,
        )?;
    }
    Ok(())
}

fn head(sheet: &mut Worksheet, columns: &[(&str, u16)]) -> Result<(), XlsxError> {
    for (column, (name, width)) in (0..).zip(columns) {
        sheet
            .write_string_with_format(0, column, cell(name), &Format::new().set_bold())?
            .set_column_width(column, *width)?;
    }
    sheet.set_freeze_panes(1, 0).map(drop)
}

fn cell(text: &str) -> String {
    clip(&printable(text), MAX_CELL_CHARS)
}
