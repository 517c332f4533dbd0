//! How keys fall into slots, which are what replicas divide among themselves.
//!
//! Replicas of different releases run side by side, so nothing here may ever give another result.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

/// So many that even dozens of replicas get nearly equal shares.
const SLOTS: usize = 4096;

/// The part of all keys that one key belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot(u16);

/// A set of slots: slot `n` is bit `n % 8` of byte `n / 8`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slots(pub(crate) [u8; SLOTS / 8]);

impl Slot {
    pub(crate) fn of((namespace, name): (&str, &str)) -> Self {
        Self((hash(&[namespace, "/", name]) % SLOTS as u64) as u16)
    }

    fn all() -> impl Iterator<Item = Self> {
        (0..SLOTS as u16).map(Self)
    }
}

impl Slots {
    pub(crate) const NONE: Self = Self([0; SLOTS / 8]);
    pub(crate) const ALL: Self = Self([u8::MAX; SLOTS / 8]);

    /// The slots that fall to `member` beside `others`.
    ///
    /// Each slot goes to whoever draws the highest number for it (rendezvous hashing). So a member
    /// that joins takes a little from each, and one that leaves moves only what it had.
    pub(crate) fn share_of<'a>(member: &str, others: impl Iterator<Item = &'a str>) -> Self {
        let (own, others): (_, Vec<_>) = (hash(&[member]), others.map(|o| hash(&[o])).collect());
        let draw = |member: u64, slot: Slot| mix(member ^ mix(slot.0.into()));
        let wins = |&slot: &Slot| others.iter().all(|&other| draw(own, slot) > draw(other, slot));
        Slot::all().filter(wins).collect()
    }

    pub(crate) fn contains(&self, Slot(slot): Slot) -> bool {
        self.0[usize::from(slot / 8)] & (1 << (slot % 8)) != 0
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::NONE
    }

    /// How much of all slots these are, from 0 to 1.
    pub(crate) fn fraction(&self) -> f64 {
        f64::from(self.0.iter().map(|byte| byte.count_ones()).sum::<u32>()) / SLOTS as f64
    }

    fn combine(self, other: Self, with: impl Fn(u8, u8) -> u8) -> Self {
        Self(std::array::from_fn(|index| with(self.0[index], other.0[index])))
    }
}

impl Default for Slots {
    fn default() -> Self {
        Self::NONE
    }
}

impl FromIterator<Slot> for Slots {
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        let mut set = Self::NONE;
        slots.into_iter().for_each(|Slot(slot)| set.0[usize::from(slot / 8)] |= 1 << (slot % 8));
        set
    }
}

impl BitOr for Slots {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |a, b| a | b)
    }
}

impl BitAnd for Slots {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |a, b| a & b)
    }
}

impl Sub for Slots {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |a, b| a & !b)
    }
}

impl fmt::Debug for Slots {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1}% of the slots", 100.0 * self.fraction())
    }
}

/// 64-bit FNV-1a of the parts end to end, mixed because names often differ in one digit.
fn hash(parts: &[&str]) -> u64 {
    let bytes = parts.iter().flat_map(|part| part.bytes());
    mix(bytes.fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    }))
}

/// The finalizer of SplitMix64.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(members: &[String]) -> Vec<Slots> {
        let names = || members.iter().map(String::as_str);
        names().map(|own| Slots::share_of(own, names().filter(|other| *other != own))).collect()
    }

    /// If this fails, two releases would reconcile one key at once during an upgrade.
    #[test]
    fn the_hashes_never_change() {
        assert_eq!(Slot::of(("default", "web")), Slot(550));
        assert_eq!(Slot::of(("", "node-1")), Slot(234));
        assert_eq!(Slot::of(("shop", "größe")), Slot(1885));
        assert_eq!(Slots::share_of("a", ["b", "c"].into_iter()).0[..4], [252, 55, 0, 18]);
    }

    #[test]
    fn a_member_takes_a_fair_share_and_nothing_else_moves() {
        let members: Vec<_> = (0..12).map(|number| format!("widget-shard-{number}")).collect();
        for count in 1..=members.len() {
            let (before, after) = (shares(&members[..count - 1]), shares(&members[..count]));
            assert_eq!(after.iter().fold(Slots::NONE, |all, share| all | *share), Slots::ALL);
            assert_eq!(after.iter().map(Slots::fraction).sum::<f64>(), 1.0, "shares overlap");
            for share in &after {
                assert!((share.fraction() * count as f64 - 1.0).abs() < 0.15, "{share:?}");
            }
            for (before, now) in before.iter().zip(&after) {
                assert_eq!(*before - after[count - 1], *now);
            }
        }
    }

    #[test]
    fn names_that_differ_in_a_digit_spread_evenly() {
        let quarter = Slots::share_of("a", ["b", "c", "d"].into_iter());
        let slots = (0..10_000).map(|number| Slot::of(("default", &format!("web-{number}"))));
        let held = slots.filter(|slot| quarter.contains(*slot)).count();
        assert!((2300..2700).contains(&held), "{held}");
    }
}
