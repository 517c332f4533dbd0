//! An object's bytes, stored as their difference from a similar object's.
//!
//! The Pods of one workload differ in a few names, addresses and times. So the first object of a
//! kind is kept whole, the first of each owner is compressed against that, and its siblings are
//! compressed against it in turn.

use std::borrow::Cow;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use lz4_flex::block;
use windlass_wire::Header;

use super::shard::Sieve;
use super::{Ties, Uid};

/// Compressing less than this saves too little.
const SMALLEST_COMPRESSED: usize = 192;
/// LZ4 looks back 64 KiB, and indexing a base takes time on every use.
const LARGEST_SAMPLE: usize = 16 * 1024;

#[derive(Debug)]
pub(crate) enum Body {
    Whole(Box<[u8]>),
    Compressed {
        bytes: Box<[u8]>,
        length: u32,
        base: Arc<Body>,
    },
    /// The very bytes that the object's siblings are compressed against.
    Base(Arc<Body>),
}

impl Body {
    pub(crate) fn bytes(&self) -> Cow<'_, [u8]> {
        match self {
            Self::Whole(bytes) => Cow::Borrowed(bytes),
            Self::Base(base) => base.bytes(),
            Self::Compressed { bytes, length, base } => {
                let mut whole = vec![0; *length as usize];
                block::decompress_into_with_dict(bytes, &mut whole, &base.bytes())
                    .expect("these bytes were compressed here, against this base");
                Cow::Owned(whole)
            }
        }
    }

    pub(crate) fn length(&self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::Base(base) => base.length(),
            Self::Compressed { length, .. } => *length as usize,
        }
    }

    pub(crate) fn stored_length(&self) -> usize {
        match self {
            Self::Whole(bytes) | Self::Compressed { bytes, .. } => bytes.len(),
            Self::Base(base) => base.stored_length(),
        }
    }
}

/// Stores the objects of one watch so that siblings share what they have in common.
#[derive(Default)]
pub(crate) struct Packer {
    /// Which objects are worth storing; `None` for all.
    pub(super) sieve: Option<Box<Sieve>>,
    sample: Weak<Body>,
    families: HashMap<Uid, Family>,
    families_at_last_sweep: usize,
    scratch: Vec<u8>,
}

#[derive(Default)]
struct Family {
    base: Weak<Body>,
    ties: Weak<Ties>,
}

impl Packer {
    pub(crate) fn pack(&mut self, header: &Header<'_>, bytes: &[u8]) -> (Arc<Ties>, Body) {
        let owner = header.owners.iter().find(|owner| owner.controller).map(|owner| &owner.uid);
        let name = owner.unwrap_or(&header.generate_name);
        if name.is_empty() {
            let body = against_sample(&mut self.sample, &mut self.scratch, bytes);
            return (Arc::new(Ties::of_header(header)), body);
        }
        if self.families.len() > 2 * self.families_at_last_sweep + 64 {
            self.sweep();
        }
        let family = self.families.entry(Uid::new(name)).or_default();
        let shared = family.ties.upgrade().filter(|ties| ties.describes(header));
        let ties = shared.unwrap_or_else(|| {
            let ties = Arc::new(Ties::of_header(header));
            family.ties = Arc::downgrade(&ties);
            ties
        });
        let body = match family.base.upgrade() {
            Some(base) => compress(&mut self.scratch, bytes, base),
            None => {
                let base = Arc::new(against_sample(&mut self.sample, &mut self.scratch, bytes));
                family.base = Arc::downgrade(&base);
                Body::Base(base)
            }
        };
        (ties, body)
    }

    /// Forgets the families whose members have all gone.
    pub(crate) fn sweep(&mut self) {
        self.families.retain(|_, family| family.base.strong_count() > 0);
        self.families_at_last_sweep = self.families.len();
        self.families.shrink_to(2 * self.families.len());
        self.scratch = Vec::new();
    }
}

fn against_sample(sample: &mut Weak<Body>, scratch: &mut Vec<u8>, bytes: &[u8]) -> Body {
    if bytes.len() < SMALLEST_COMPRESSED {
        return Body::Whole(bytes.into());
    }
    let base = sample.upgrade().unwrap_or_else(|| {
        let first = Arc::new(Body::Whole(bytes[..bytes.len().min(LARGEST_SAMPLE)].into()));
        *sample = Arc::downgrade(&first);
        first
    });
    compress(scratch, bytes, base)
}

fn compress(scratch: &mut Vec<u8>, bytes: &[u8], base: Arc<Body>) -> Body {
    let room = block::get_maximum_output_size(bytes.len());
    if scratch.len() < room {
        scratch.resize(room, 0);
    }
    let compressed = block::compress_into_with_dict(bytes, scratch, &base.bytes());
    match (compressed, u32::try_from(bytes.len())) {
        (Ok(end), Ok(length)) if end < bytes.len() / 8 * 7 => {
            Body::Compressed { bytes: scratch[..end].into(), length, base }
        }
        _ => Body::Whole(bytes.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_wire::{Encoding, Scanner, Schema};

    use super::*;

    #[test]
    fn siblings_share_their_bytes_until_the_last_one_goes() {
        let mut scanner = Scanner::new(Schema::new("v1", "Pod"), false);
        let mut packer = Packer::default();
        let mut pack = |family: u64, member: u32| {
            let mut random = fastrand::Rng::with_seed(family);
            let spec: String =
                std::iter::repeat_with(|| random.alphanumeric()).take(2000).collect();
            let metadata =
                json!({"name": format!("{family}-{member}"), "generateName": format!("{family}-")});
            let object = json!({"metadata": metadata, "spec": spec}).to_string();
            let scanned = scanner.scan(Encoding::Json, object.as_bytes()).unwrap();
            let (ties, body) = packer.pack(&scanned.header, scanned.body);
            assert_eq!(body.bytes(), scanned.body);
            (ties, body)
        };

        let packed = [pack(1, 1), pack(2, 1), pack(1, 2), pack(2, 2)];
        assert!(Arc::ptr_eq(&packed[0].0, &packed[2].0));
        assert!(packed[2].1.stored_length() < 100 && packed[3].1.stored_length() < 100);

        drop(packed);
        packer.sweep();
        assert!(packer.families.is_empty() && packer.sample.upgrade().is_none());
    }
}
