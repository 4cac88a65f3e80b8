//! Sets of completion indexes, written as `1,3-5,7`.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

/// Rising ranges with gaps between them.
#[derive(Default)]
pub struct Indexes(Vec<RangeInclusive<i64>>);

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
            let adjoining = ranges.pop_if(|previous| previous.end() + 1 == first);
            ranges.push(adjoining.map_or(first, |previous| *previous.start())..=last);
        }
        Ok(Self(ranges))
    }

    /// The indexes of a valid list that are below `completions`, which may have shrunk since the list was written.
    pub fn below(text: &str, completions: i32) -> Self {
        let ranges = Self::parse(text, i32::MAX).unwrap_or_default().0.into_iter();
        let cut = ranges.map(|range| *range.start()..=(i64::from(completions) - 1).min(*range.end()));
        Self(cut.filter(|range| !range.is_empty()).collect())
    }

    pub fn contains(&self, index: i64) -> bool {
        self.reaching(index).first().is_some_and(|range| range.contains(&index))
    }

    pub fn insert(&mut self, index: i64) {
        let from = self.0.partition_point(|range| *range.end() < index - 1);
        let to = self.0.partition_point(|range| *range.start() <= index + 1);
        let join = |all: RangeInclusive<i64>, it: &RangeInclusive<i64>| {
            *all.start().min(it.start())..=*all.end().max(it.end())
        };
        let joined = self.0[from..to].iter().fold(index..=index, join);
        self.0.splice(from..to, [joined]);
    }

    /// The indexes below `completions` that are not in the set, in order.
    pub fn missing_below(&self, completions: i32) -> impl Iterator<Item = i64> {
        let starts = [0].into_iter().chain(self.0.iter().map(|range| range.end() + 1));
        let ends = self.0.iter().map(|range| *range.start()).chain([completions.into()]);
        starts.zip(ends).flat_map(|(start, end)| start..end)
    }

    pub fn count(&self) -> i64 {
        self.0.iter().map(|range| range.end() - range.start() + 1).sum()
    }

    /// How many indexes are in both sets.
    pub fn shared_with(&self, other: &Self) -> i64 {
        let shared = |ours: &RangeInclusive<i64>| {
            let touching = other.reaching(*ours.start()).iter().take_while(|theirs| theirs.start() <= ours.end());
            touching.map(|theirs| ours.end().min(theirs.end()) - ours.start().max(theirs.start()) + 1).sum::<i64>()
        };
        self.0.iter().map(shared).sum()
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.shared_with(other) > 0
    }

    /// The ranges that end at `index` or later.
    fn reaching(&self, index: i64) -> &[RangeInclusive<i64>] {
        &self.0[self.0.partition_point(|range| *range.end() < index)..]
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|range| match (range.start(), range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first + 1 == *last => format!("{first},{last}"),
            (first, last) => format!("{first}-{last}"),
        });
        f.write_str(&Vec::from_iter(parts).join(","))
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
    fn inserted_indexes_join_their_neighbours() {
        let mut indexes = Indexes::below("1,2,4,8-20", 10);
        assert_eq!(
            (indexes.to_string(), Vec::from_iter(indexes.missing_below(11))),
            ("1,2,4,8,9".into(), vec![0, 3, 5, 6, 7, 10])
        );
        for (index, expected) in [(3, "1-4,8,9"), (2, "1-4,8,9"), (6, "1-4,6,8,9"), (7, "1-4,6-9"), (0, "0-4,6-9")] {
            indexes.insert(index);
            assert!(indexes.contains(index) && !indexes.contains(5));
            assert_eq!(indexes.to_string(), expected);
        }
        assert_eq!(indexes.shared_with(&Indexes::below("3-7,9", 10)), 5);
    }

    #[test]
    fn sets_overlap_when_they_share_an_index() {
        let overlap = |left, right| Indexes::parse(left, 10).unwrap().overlaps(&Indexes::parse(right, 10).unwrap());
        assert!(overlap("0,4-6", "1-3,6") && overlap("5", "0-9"));
        assert!(!overlap("0,4-6", "1-3,7") && !overlap("", "1"));
    }
}
