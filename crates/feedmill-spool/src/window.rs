//! Reads many small neighbouring ranges of a spool or a body with few system calls.

use feedmill_model::Error;

use crate::Spool;

const WINDOW_BYTES: usize = 64 << 10;
/// A read that starts within this many bytes after the last one continues it.
const LARGEST_GAP: u64 = 256;

/// The bytes of a spool that follow the latest reads, for as long as those go through it in order.
#[derive(Default)]
pub struct ReadWindow {
    bytes: Vec<u8>,
    start: u64,
    last_end: u64,
    /// How far the reads in order have come. No more than that is read ahead, which bounds the waste.
    run_bytes: usize,
}

impl ReadWindow {
    /// The memory of a window on a spool of this many bytes.
    pub fn memory(spooled: usize) -> usize {
        spooled.min(WINDOW_BYTES)
    }

    /// Like [`Spool::read_exact_at`]. It must always be given the same spool.
    pub fn read_exact_at(&mut self, spool: &Spool, buffer: &mut [u8], offset: u64) -> Result<(), Error> {
        self.read_with(|buffer, offset| spool.read_exact_at(buffer, offset), spool.bytes(), buffer, offset)
    }

    /// The same for anything else that has `length` bytes.
    pub fn read_with(
        &mut self,
        read: impl FnOnce(&mut [u8], u64) -> Result<(), Error>,
        length: u64,
        buffer: &mut [u8],
        offset: u64,
    ) -> Result<(), Error> {
        let is_in_order = offset.checked_sub(self.last_end).is_some_and(|gap| gap <= LARGEST_GAP);
        self.run_bytes = if is_in_order { self.run_bytes + buffer.len() } else { 0 };
        self.last_end = offset + buffer.len() as u64;
        if offset < self.start || self.last_end > self.start + self.bytes.len() as u64 {
            let ahead = self.run_bytes.min(WINDOW_BYTES).min(length.saturating_sub(offset) as usize);
            if ahead <= buffer.len() {
                return read(buffer, offset);
            }
            self.start = offset;
            self.bytes.resize(ahead, 0);
            read(&mut self.bytes, offset).inspect_err(|_| self.bytes.clear())?;
        }
        buffer.copy_from_slice(&self.bytes[(offset - self.start) as usize..][..buffer.len()]);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::SpoolDir;

    #[test]
    fn reads_in_any_order_give_the_spools_bytes() {
        let data = Vec::from_iter((0..3_000_000_u32).map(|at| (at % 251) as u8));
        let mut spool = Spool::new(&SpoolDir::default());
        data.chunks(100_000).for_each(|piece| _ = spool.append(piece).unwrap());
        let mut window = ReadWindow::default();
        for (row, start) in (0..data.len() - 99).step_by(100).enumerate() {
            let start = if row % 97 == 0 { start / 3 } else { start };
            let mut read = [0; 99];
            window.read_exact_at(&spool, &mut read, start as u64).unwrap();
            assert_eq!(read, data[start..start + 99]);
        }
    }
}
