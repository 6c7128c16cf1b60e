//! Spares a slow database by a pause that grows with the work before it.

use std::time::Duration;

/// The pause between runs of one piece of work.
#[derive(Clone)]
pub(super) struct Rest {
    factor: u32,
    last_took: Duration,
}

impl Rest {
    pub fn new(factor: u32) -> Self {
        Self { factor, last_took: Duration::ZERO }
    }

    /// The shorter of the last two runs counts, because one alone may only have waited for a lock.
    pub fn after(&mut self, took: Duration) -> Duration {
        took.min(std::mem::replace(&mut self.last_took, took)) * self.factor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_that_stays_slow_lengthens_the_pause() {
        let mut rest = Rest::new(3);
        let pauses = [10, 4_000, 10, 500, 600].map(|it| rest.after(Duration::from_millis(it)));
        assert_eq!(pauses.map(|it| it.as_millis()), [0, 30, 30, 30, 1_500]);
    }
}
