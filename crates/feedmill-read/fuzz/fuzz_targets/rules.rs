#![no_main]

libfuzzer_sys::fuzz_target!(|input: (u16, u8, &str)| feedmill_fuzz::rules::check(input));
