//! Checks the `X-Hub-Signature` of a notice.

use aws_lc_rs::{constant_time, hmac};
use feedmill_model::Secret;

pub struct Signature {
    claimed: Vec<u8>,
    hmac: hmac::Context,
}

impl Signature {
    /// Reads a header such as `sha256=9f86…`, whose method is one of those that WebSub names.
    pub fn parse(header: &str, secret: &Secret) -> Option<Signature> {
        let (method, claimed) = header.trim().split_once('=')?;
        let algorithm = match method.to_ascii_lowercase().as_str() {
            "sha1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            "sha256" => hmac::HMAC_SHA256,
            "sha384" => hmac::HMAC_SHA384,
            "sha512" => hmac::HMAC_SHA512,
            _ => return None,
        };
        let hmac = hmac::Context::with_key(&hmac::Key::new(algorithm, secret.expose().as_bytes()));
        Some(Signature { claimed: hex::decode(claimed).ok()?, hmac })
    }

    /// Takes the next bytes of the body.
    pub fn update(&mut self, bytes: &[u8]) {
        self.hmac.update(bytes);
    }

    pub fn verify(self) -> bool {
        constant_time::verify_slices_are_equal(self.hmac.sign().as_ref(), &self.claimed).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second test case of RFC 2202 and of RFC 4231.
    #[test]
    fn only_the_whole_digest_of_the_named_method_is_valid() {
        let sha256 = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";
        for (header, is_valid) in [
            ("sha1=EFFCDF6AE5EB2FA2D27416D5F184DF9C259A7C79".to_owned(), true),
            (format!("sha256={sha256}"), true),
            (format!("sha256={}", &sha256[..62]), false),
            (format!("sha512={sha256}"), false),
            ("sha256=".to_owned(), false),
            ("md5=750c783e6ab0b503eaa86e310a5db738".to_owned(), false),
        ] {
            let mut signature = Signature::parse(&header, &"Jefe".into());
            signature.iter_mut().for_each(|it| {
                ["what do ya ", "want for nothing?"].iter().for_each(|part| it.update(part.as_bytes()))
            });
            assert_eq!(signature.is_some_and(Signature::verify), is_valid, "{header}");
        }
    }
}
