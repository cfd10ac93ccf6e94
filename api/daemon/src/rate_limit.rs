//! Bounds the rate of record requests from outside. Controllers call the records directly, and never wait behind it.

use std::{
    collections::HashMap,
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use axum::{
    Router,
    extract::{Request, State},
    middleware::map_request_with_state,
};
use rigs_access::Principal;
use rigs_records::ApiError;

/// A token bucket that holds one second's requests.
struct Bucket {
    rate: f64,
    tokens: f64,
    filled_at: Instant,
}

impl Bucket {
    fn new(rate: NonZeroU32, now: Instant) -> Self {
        Self { rate: rate.get().into(), tokens: rate.get().into(), filled_at: now }
    }

    fn admit(&mut self, now: Instant) -> bool {
        self.tokens = self.rate.min(self.tokens + (now - self.filled_at).as_secs_f64() * self.rate);
        self.filled_at = now;
        let admitted = self.tokens >= 1.0;
        self.tokens -= f64::from(admitted);
        admitted
    }
}

/// By token, so that an agent in a loop uses up nobody's allowance but its own.
type Buckets = Arc<Mutex<HashMap<(Option<String>, bool), Bucket>>>;

pub(crate) fn limited(routes: Router, rate: NonZeroU32) -> Router {
    routes.route_layer(map_request_with_state((Buckets::default(), rate), admit))
}

async fn admit(State((buckets, rate)): State<(Buckets, NonZeroU32)>, request: Request) -> Result<Request, ApiError> {
    let who = request.extensions().get::<Principal>().map(|who| (who.token.clone(), who.is_agent()));
    let (mut buckets, now) = (buckets.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
    if buckets.entry(who.unwrap_or_default()).or_insert_with(|| Bucket::new(rate, now)).admit(now) {
        return Ok(request);
    }
    let way_out = "slow down, or raise it with `rigctl serve --request-rate`";
    Err(ApiError::too_many_requests(format!("over the limit of {rate} requests a second; {way_out}")))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_long_pause_earns_no_more_than_one_second_of_requests() {
        let start = Instant::now();
        let mut bucket = Bucket::new(NonZeroU32::new(10).unwrap(), start);
        let mut admitted_at = |millis| (0..100).filter(|_| bucket.admit(start + Duration::from_millis(millis))).count();
        assert_eq!([admitted_at(0), admitted_at(500), admitted_at(60_000)], [10, 5, 10]);
    }
}
