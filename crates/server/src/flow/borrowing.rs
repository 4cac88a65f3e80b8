//! Shares the server's seats among the priority levels, lending those that a level leaves unused.

use super::demand::Statistics;

/// The seats that a level's configuration gives it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub nominal: u32,
    /// What it keeps when it lends all that it may.
    pub lower: u32,
    /// What it has when it borrows all that it may.
    pub upper: u32,
}

#[derive(Clone, Copy)]
pub struct Bid {
    pub bounds: Bounds,
    pub demand: Statistics,
    pub is_exempt: bool,
}

impl Bid {
    /// A level takes back at once as many of its own seats as it has just needed.
    fn floor(&self) -> f64 {
        let needed = self.demand.high_watermark;
        self.bounds.lower.max(if self.is_exempt { needed } else { needed.min(self.bounds.nominal) }).into()
    }

    pub fn target(&self) -> f64 {
        self.floor().max(self.demand.smoothed)
    }
}

/// The limit of each level, in order. Exempt levels take what they use, and the others share the rest.
pub fn share(bids: &[Bid]) -> Vec<u32> {
    let total: f64 = bids.iter().map(|bid| f64::from(bid.bounds.nominal)).sum();
    // Up to a scale of one the levels rise together to their floors, and from there in proportion to their targets.
    let seats_at = |bid: &Bid, scale: f64| match f64::from(bid.bounds.lower) {
        _ if bid.is_exempt => bid.floor(),
        lower if scale < 1.0 => lower + (bid.floor() - lower) * scale,
        _ => (bid.target() * (scale - 1.0)).min(bid.bounds.upper.into()).max(bid.floor()),
    };
    let (mut enough, mut too_much) = (0.0, total + 1.0);
    for _ in 0..48 {
        let scale = f64::midpoint(enough, too_much);
        if bids.iter().map(|bid| seats_at(bid, scale)).sum::<f64>() <= total {
            enough = scale;
        } else {
            too_much = scale;
        }
    }
    bids.iter().map(|bid| seats_at(bid, enough).round() as u32).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two levels of 100 seats that lend 50 and 80, the first of which may reach `upper`, and an exempt one.
    fn limits(upper: u32, demands: [u32; 3]) -> Vec<u32> {
        let bid = |(nominal, lower, upper), demand: u32| Bid {
            bounds: Bounds { nominal, lower, upper },
            demand: Statistics { high_watermark: demand, smoothed: demand.into(), ..Statistics::default() },
            is_exempt: nominal == 0,
        };
        share(&[bid((100, 50, upper), demands[0]), bid((100, 20, 300), demands[1]), bid((0, 0, 200), demands[2])])
    }

    #[test]
    fn seats_go_where_the_demand_is() {
        let cases = [
            ("a busy level borrows all that an idle one lends", 300, [1000, 0, 0], [180, 20, 0]),
            ("up to its own limit", 120, [1000, 0, 0], [120, 80, 0]),
            ("the lender takes back what it needs", 300, [1000, 60, 0], [140, 60, 0]),
            ("busy levels have their own seats", 300, [1000, 100, 0], [100, 100, 0]),
            ("exempt requests use up seats", 300, [100, 100, 65], [75, 60, 65]),
            ("but never those that a level does not lend", 300, [100, 100, 500], [50, 20, 500]),
        ];
        for (rule, upper, demands, expected) in cases {
            assert_eq!(limits(upper, demands), expected, "{rule}");
        }
    }
}
