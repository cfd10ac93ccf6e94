//! Bounds the rate of record requests from outside. Controllers call the records directly, and never wait behind it.

use std::{
    num::NonZeroU32,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use axum::{
    Router,
    extract::{Request, State},
    middleware::map_request_with_state,
};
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

pub(crate) fn limited(routes: Router, rate: NonZeroU32) -> Router {
    routes.route_layer(map_request_with_state(Arc::new(Mutex::new(Bucket::new(rate, Instant::now()))), admit))
}

async fn admit(State(bucket): State<Arc<Mutex<Bucket>>>, request: Request) -> Result<Request, ApiError> {
    let mut bucket = bucket.lock().unwrap_or_else(PoisonError::into_inner);
    if bucket.admit(Instant::now()) {
        return Ok(request);
    }
    let way_out = "slow down, or raise it with `rigctl serve --request-rate`";
    Err(ApiError::too_many_requests(format!("over the limit of {} requests a second; {way_out}", bucket.rate)))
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
