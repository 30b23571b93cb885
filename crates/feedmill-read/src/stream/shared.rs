//! What the readers of all of a feed's parts learn together.

use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};

use feedmill_model::{Mapping, Problem, Time};
use feedmill_shape::ProductMap;

use crate::ReadSpec;
use crate::bytes::choices::Choices;
use crate::record::name_check::NameCheck;

#[derive(Clone)]
pub struct Shared {
    pub(super) names: Option<Arc<NameCheck>>,
    pub(super) product_map: Arc<OnceLock<Arc<ProductMap>>>,
    /// How many runs have been passed over.
    pub(super) runs: Arc<AtomicU32>,
    pub choices: Choices,
}

impl Shared {
    pub fn new(spec: &ReadSpec) -> Shared {
        Shared {
            names: NameCheck::new(spec).map(Arc::new),
            product_map: Arc::default(),
            runs: Arc::default(),
            choices: Choices::default(),
        }
    }

    pub fn for_part(&self, name: &str) -> Shared {
        Shared { choices: self.choices.for_part(name), ..self.clone() }
    }

    pub fn mapping(&self) -> Option<Box<Mapping>> {
        self.product_map.get().map(|map| Box::new(map.mapping()))
    }

    pub fn next_sale_change(&self) -> Option<Time> {
        self.product_map.get()?.next_sale_change()
    }

    pub fn unknown_fields(&self, has_records: bool) -> Vec<Problem> {
        let names = self.names.as_ref().filter(|_| has_records);
        names.map(|names| names.unknown(self.mapping().as_deref())).unwrap_or_default()
    }
}
