//! A WebSub hub on loopback, whose every step a test takes by itself.

use aws_lc_rs::hmac;
use feedmill_testkit::{Reply, Server};
use url::{Url, form_urlencoded};

use crate::harness::wait_for;
use crate::web::{Answer, send};

pub struct Hub(pub Server);

/// What a subscriber has asked of the hub.
#[derive(Clone, Debug, PartialEq)]
pub struct Asked {
    pub mode: String,
    pub topic: String,
    pub callback: Url,
    pub secret: String,
}

impl Hub {
    pub fn start() -> Hub {
        let server = Server::http();
        server.reply("/hub", Reply::status(202));
        Hub(server)
    }

    pub fn url(&self) -> String {
        self.0.url("/hub")
    }

    pub fn asked(&self) -> Vec<Asked> {
        let asked = |request: &feedmill_testkit::Received| {
            assert_eq!(request.header("content-type"), Some("application/x-www-form-urlencoded"));
            let form = || form_urlencoded::parse(request.posted.as_ref().unwrap().as_bytes());
            let [mode, topic, callback, secret] = ["hub.mode", "hub.topic", "hub.callback", "hub.secret"]
                .map(|wanted| form().find(|(name, _)| name == wanted).unwrap_or_default().1.into_owned());
            Asked { mode, topic, callback: callback.parse().unwrap(), secret }
        };
        self.0.requests_to("/hub").iter().map(asked).collect()
    }

    /// Waits for the request with this number, from 0.
    #[track_caller]
    pub fn request(&self, number: usize) -> Asked {
        wait_for("the hub is asked", || self.asked().into_iter().nth(number))
    }
}

impl Asked {
    fn call(&self, method: &str, query: &str, headers: &[&str], body: &str) -> Answer {
        send(
            self.callback.authority(),
            &format!("{method} {}?{query}", self.callback.path()),
            headers,
            body.as_bytes(),
        )
    }

    /// Calls back with the topic and these parameters.
    pub fn get(&self, parameters: &[(&str, &str)]) -> Answer {
        let mut query = form_urlencoded::Serializer::new(String::new());
        self.call(
            "GET",
            &query.append_pair("hub.topic", &self.topic).extend_pairs(parameters).finish(),
            &[],
            "",
        )
    }

    /// Returns whether the subscriber confirms that it has asked for this.
    pub fn verify(&self, lease_seconds: &str) -> bool {
        let challenge = "<b>a challenge</b> & more";
        let answer = self.get(&[
            ("hub.mode", &self.mode),
            ("hub.challenge", challenge),
            ("hub.lease_seconds", lease_seconds),
        ]);
        if answer.status == 404 {
            return false;
        }
        assert_eq!((answer.status, answer.body.as_str()), (200, challenge));
        assert!(answer.head.contains("content-type: text/plain") && answer.head.contains("nosniff"));
        true
    }

    pub fn signature(&self, method: &str, body: &str) -> String {
        let algorithm = match method {
            "sha1" => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            "sha256" => hmac::HMAC_SHA256,
            "sha384" => hmac::HMAC_SHA384,
            _ => hmac::HMAC_SHA512,
        };
        let digest = hmac::sign(&hmac::Key::new(algorithm, self.secret.as_bytes()), body.as_bytes());
        format!("X-Hub-Signature: {method}={}", hex::encode(digest))
    }

    /// Returns the status.
    pub fn post(&self, headers: &[&str], body: &str) -> u16 {
        self.call("POST", "", headers, body).status
    }

    pub fn notify(&self, method: &str) -> u16 {
        let body = "<rss><channel><item><guid>only in the notice</guid></item></channel></rss>";
        self.post(&[&self.signature(method, body)], body)
    }
}
