#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| feedmill_fuzz::xml_repair::check(input));
