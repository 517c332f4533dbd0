//! What goes wrong between an operator and the server.

use std::any::Any;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::Instant;
use windlass_test::Requests;

use super::team::Team;

/// The faults in force, each with the time when it ends.
#[derive(Default)]
pub(super) struct Faults(Vec<(Instant, Box<dyn Any>)>);

impl Faults {
    pub(super) fn add(&mut self, team: &Team, mut random: Rng) {
        let proxy = &team.operators[random.usize(..team.operators.len())].proxy;
        let moment = Duration::from_millis(random.u64(100..1500));
        let mut lasts = Duration::from_millis(random.u64(500..4000));
        let some = match random.u8(..4) {
            0 => Requests::all(),
            1 => Requests::watches(),
            2 => Requests::writes(),
            _ => Requests::create::<Pod>(),
        };
        let (all, few) = (proxy.on(some.clone()), proxy.on(some).times(random.usize(1..4)));
        let fault: Box<dyn Any> = match random.u8(..12) {
            0 => return proxy.cut(),
            1 => Box::new(proxy.refuse()),
            2 => {
                lasts *= 4;
                Box::new(proxy.freeze())
            }
            3 => Box::new(proxy.on(Requests::watches()).lag(moment)),
            4 => Box::new(proxy.on(Requests::watches()).hold()),
            5 => Box::new(all.delay(moment)),
            6 => Box::new(all.delay_reply(moment)),
            7 => Box::new(few.drop_reply()),
            8 => Box::new(few.drop_request()),
            9 => Box::new((all.delay(moment), few.drop_reply())),
            10 => Box::new(few.fail(random.choice([401, 403, 429, 500, 503, 504]).unwrap())),
            _ => {
                let expired = proxy.on(Requests::watches()).times(2).fail(410);
                proxy.cut();
                Box::new(expired)
            }
        };
        self.0.push((Instant::now() + lasts, fault));
    }

    pub(super) fn end_those_due(&mut self, now: Instant) {
        self.0.retain(|(until, _)| now < *until);
    }
}
