//! The small values that objects are made of.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::NAMESPACES;

const WORDS: &str = "account address agent alert api archive asset audit auth backup badge basket \
    batch billing blob booking broker bucket budget bundle cache campaign carrier cart catalog \
    channel chat checkout claim cluster comment config consent contact content coupon credit \
    cursor customer dashboard delivery device digest dispatch document draft edge email engine \
    event export feature feed filter fleet forecast fraud gateway geo graph health history image \
    import inbox index ingest insight inventory invoice journal label ledger licence limit locale \
    login loyalty media member message metric mobile model notify offer order partner payment \
    payout policy portal preview price profile proxy query queue quota ranking rating receipt \
    refund region replica report review reward risk route rule schedule schema search segment \
    session shard shipping signal snapshot stock storage stream survey sync tax template tenant \
    ticket token trace transfer upload usage vault vendor video wallet webhook worker";

/// The letters of Kubernetes' generated names.
const SUFFIX_LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";

/// The start of 2026, in seconds.
const EPOCH: i64 = 1_767_225_600;

pub(super) struct Draw {
    rng: Rng,
    words: Vec<&'static str>,
}

impl Draw {
    /// A stream of its own for each `topic` and `index`, so objects can be made in any order.
    pub(super) fn new(seed: u64, topic: &str, index: usize) -> Self {
        let salts = topic.bytes().map(u64::from).chain([index as u64]);
        let seed = salts.fold(seed, |seed, salt| Rng::with_seed(seed).u64(..) ^ salt);
        let rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
        Self { rng, words: WORDS.split(' ').collect() }
    }

    /// A stream for what changes with each revision, which leaves this one the same for all.
    pub(super) fn at_revision(&mut self, revision: u32) -> Self {
        Self::new(self.rng.u64(..), "revision", revision as usize)
    }

    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.rng.u64(..limit as u64) as usize
    }

    pub(super) fn between(&mut self, range: RangeInclusive<u32>) -> u32 {
        self.rng.u32(range)
    }

    pub(super) fn percent(&mut self, chance: u32) -> bool {
        self.rng.u32(..100) < chance
    }

    pub(super) fn one_of<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Between `count.start()` and `count.end()` values; `make` is told the position.
    pub(super) fn several<T>(
        &mut self,
        count: RangeInclusive<u32>,
        mut make: impl FnMut(&mut Self, u32) -> T,
    ) -> Vec<T> {
        (0..self.between(count)).map(|position| make(self, position)).collect()
    }

    pub(super) fn word(&mut self) -> &'static str {
        let index = self.below(self.words.len());
        self.words[index]
    }

    pub(super) fn words(&mut self, count: RangeInclusive<u32>, separator: &str) -> String {
        self.several(count, |draw, _| draw.word()).join(separator)
    }

    /// A name that no other `index` gets.
    pub(super) fn name(&mut self, index: usize) -> String {
        format!("{}-{index}", self.words(2..=3, "-"))
    }

    pub(super) fn namespace(&mut self) -> &'static str {
        self.one_of(&NAMESPACES)
    }

    pub(super) fn hex(&mut self, digits: usize) -> String {
        (0..digits).map(|_| self.rng.digit(16)).collect()
    }

    pub(super) fn suffix(&mut self, length: usize) -> String {
        (0..length).map(|_| char::from(self.one_of(SUFFIX_LETTERS))).collect()
    }

    pub(super) fn base64(&mut self, bytes: RangeInclusive<u32>) -> String {
        STANDARD.encode(self.several(bytes, |draw, _| draw.rng.u8(..)))
    }

    pub(super) fn uid(&mut self) -> String {
        [8, 4, 4, 4, 12].map(|digits| self.hex(digits)).join("-")
    }

    pub(super) fn ip(&mut self) -> String {
        let [a, b, c] = [(); 3].map(|()| self.between(1..=254));
        format!("10.{a}.{b}.{c}")
    }

    pub(super) fn version(&mut self) -> String {
        let [major, minor, patch] = [4, 40, 12].map(|limit| self.below(limit));
        format!("{major}.{minor}.{patch}")
    }

    pub(super) fn repository(&mut self) -> String {
        format!("registry.example.com/{}/{}", self.word(), self.words(1..=2, "-"))
    }

    /// Some second of one year.
    pub(super) fn moment(&mut self) -> Moment {
        Moment(EPOCH + i64::from(self.between(0..=365 * 86_400)))
    }

    /// The metadata that every namespaced object has.
    pub(super) fn metadata(&mut self, name: &str, namespace: &str, created: Moment) -> Value {
        json!({
            "name": name,
            "namespace": namespace,
            "uid": self.uid(),
            "creationTimestamp": created.plus(0),
        })
    }
}

/// Five letters that look random, and that no other `index` below 14 million gets.
pub(super) fn unique_suffix(index: usize) -> String {
    let base = SUFFIX_LETTERS.len() as u64;
    // The factor shares no divisor with the base, which makes this a permutation.
    let scrambled = index as u64 * 8_868_103;
    (0..5).map(|i| char::from(SUFFIX_LETTERS[(scrambled / base.pow(i) % base) as usize])).collect()
}

#[derive(Clone, Copy)]
pub(super) struct Moment(i64);

impl Moment {
    pub(super) fn plus(self, seconds: u32) -> String {
        Timestamp::from_second(self.0 + i64::from(seconds)).unwrap_or_default().to_string()
    }
}
