//! Sets of completion indexes, written as `1,3-5,7`.

use std::borrow::Cow;
use std::ops::RangeInclusive;

pub(super) struct Indexes(Vec<RangeInclusive<i64>>);

impl Indexes {
    pub fn parse(text: &str, completions: i32) -> Result<Self, Cow<'static, str>> {
        let index = |digits: &str| digits.parse().ok().filter(|index| (0..completions.into()).contains(index));
        let mut ranges: Vec<RangeInclusive<i64>> = Vec::new();
        for part in text.split(',').filter(|_| !text.is_empty()) {
            let ends = match part.split_once('-') {
                Some((first, last)) => index(first).zip(index(last)).filter(|(first, last)| first < last),
                None => index(part).map(|only| (only, only)),
            };
            let (first, last) =
                ends.ok_or_else(|| format!("{part:?} must be an index below {completions} or a rising range of them"))?;
            if ranges.last().is_some_and(|previous| *previous.end() >= first) {
                return Err(format!("{part:?} must be greater than what comes before it").into());
            }
            ranges.push(first..=last);
        }
        Ok(Self(ranges))
    }

    pub fn count(&self) -> i64 {
        self.0.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|range| {
            let next = other.0.partition_point(|candidate| candidate.end() < range.start());
            other.0.get(next).is_some_and(|candidate| candidate.start() <= range.end())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indexes_rise_and_stay_below_the_completions() {
        assert_eq!(Indexes::parse("1,3-5,9", 10).unwrap().count(), 5);
        assert_eq!(Indexes::parse("", 10).unwrap().count(), 0);
        for text in ["10", "-1", "3-3", "5-3", "1-2-3", "1,1", "1-4,3", "1,", "a"] {
            assert!(Indexes::parse(text, 10).is_err(), "{text}");
        }
    }

    #[test]
    fn sets_overlap_when_they_share_an_index() {
        let overlap = |left, right| Indexes::parse(left, 10).unwrap().overlaps(&Indexes::parse(right, 10).unwrap());
        assert!(overlap("0,4-6", "1-3,6") && overlap("5", "0-9"));
        assert!(!overlap("0,4-6", "1-3,7") && !overlap("", "1"));
    }
}
