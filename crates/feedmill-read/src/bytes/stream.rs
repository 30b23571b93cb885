//! A stack of decompressors as one stream of bytes, and the meaning of its errors.

use std::io::{self, Read};

use feedmill_model::{Code, Error};

use crate::error::truncated;

pub type Stream = Box<dyn Read + Send>;

/// Fills the buffer unless the input ends first.
pub fn read_full(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..])? {
            0 => break,
            length => filled += length,
        }
    }
    Ok(filled)
}

/// Turns an I/O error from any of the decompressors into the error that the user sees.
pub fn decode_error(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(error) => error,
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            truncated("the compressed data ends early")
        }
        Err(error) => Error::new(Code::Malformed, format!("the compressed data is damaged: {error}"))
            .hint("ask the publisher to write the file again"),
    }
}
