#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u8, u16, bool, &[u8])| feedmill_fuzz::sheet::check(input));
