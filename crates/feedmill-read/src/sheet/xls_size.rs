//! Works out how much memory an xls workbook's cells will take.
//!
//! calamine loads every sheet when it opens the file, and gives each cell its own copy of a shared string. A small
//! file can therefore need any amount.

const SHARED_STRINGS: u16 = 0x00fc;
const CONTINUE: u16 = 0x003c;
const SHARED_STRING_CELL: u16 = 0x00fd;

/// The bytes of all the shared strings that the cells in this workbook stream refer to.
pub fn copied_strings(stream: &[u8]) -> u64 {
    let from_table = records(stream).skip_while(|(kind, _)| *kind != SHARED_STRINGS).enumerate();
    let pieces = from_table.take_while(|(index, (kind, _))| *index == 0 || *kind == CONTINUE);
    let mut table = StringTable { pieces: pieces.map(|(_, (_, data))| data), current: &[] };
    let lengths: Vec<u32> =
        table.skip(8).map_or_else(Vec::new, |()| std::iter::from_fn(|| table.string()).collect());
    let length =
        |data: &[u8]| lengths.get(u32::from_le_bytes(*data.get(6..)?.first_chunk()?) as usize).copied();
    let cells = records(stream).filter(|(kind, _)| *kind == SHARED_STRING_CELL);
    cells.filter_map(|(_, data)| length(data)).map(u64::from).sum()
}

fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (&[a, b, c, d], rest) = stream.split_first_chunk()?;
        let data;
        (data, stream) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        Some((u16::from_le_bytes([a, b]), data))
    })
}

/// The table of shared strings, which is cut into records at any place.
struct StringTable<'a, I> {
    pieces: I,
    current: &'a [u8],
}

impl<'a, I: Iterator<Item = &'a [u8]>> StringTable<'a, I> {
    fn number(&mut self, bytes: usize) -> Option<usize> {
        (0..bytes).try_fold(0, |number, index| {
            while self.current.is_empty() {
                self.current = self.pieces.next()?;
            }
            Some(number | usize::from(*self.current.split_off_first()?) << (8 * index))
        })
    }

    fn skip(&mut self, mut bytes: usize) -> Option<()> {
        while bytes > self.current.len() {
            bytes -= self.current.len();
            self.current = self.pieces.next()?;
        }
        self.current = &self.current[bytes..];
        Some(())
    }

    /// Passes one string, and returns about how long it is as UTF-8.
    fn string(&mut self) -> Option<u32> {
        let mut left = self.number(2)?;
        let mut flags = self.number(1)?;
        let runs = if flags & 8 != 0 { self.number(2)? } else { 0 };
        let phonetic = if flags & 4 != 0 { self.number(4)? } else { 0 };
        let mut length = 0;
        loop {
            let unit = 1 + (flags & 1);
            let here = left.min(self.current.len() / unit);
            self.skip(here * unit)?;
            left -= here;
            length += here * unit;
            if left == 0 {
                return self.skip(4 * runs + phonetic).map(|()| length as u32);
            }
            // Each further piece of a string says again how wide its characters are.
            self.current = &[];
            flags = self.number(1)?;
        }
    }
}
