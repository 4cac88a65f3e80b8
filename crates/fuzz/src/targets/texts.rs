//! The small languages of single fields: what is printed reads back the same.

use std::{collections::BTreeMap, fmt::Debug, str::FromStr};

use coracle_api::{
    Duration, MicroTime, Object, Quantity, Time,
    batch::CronJobSpec,
    core::ConfigMap,
    selector::{Selector, parse_fields},
};
use coracle_images::Reference;
use coracle_kinds::{
    batch::{Indexes, Timetable},
    custom::preference,
    rules::{names, net},
};

use super::EDGES;
use crate::{Target, seeds};

pub const SELECTORS: Target = Target {
    name: "selectors",
    check: |input| check_selectors(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        seeds::texts(&["a=1,b!=2,!z", "a in (1,,x),a.io/b notin (y),b>0,b<9,a", r"spec.x==a\,b\=\\,y!=", "b,a"])
    },
    words: &[EDGES, r"= == != in notin ( ) , ! < > \ a b a.io/b /"],
};

pub const SCALARS: Target = Target {
    name: "scalars",
    check: |input| check_scalars(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        let quantities = ["1.5Gi", "-500m", "+.1e-3", "12E3", "8Ei", "-170141183460469231731687303715884105727n"];
        let times = ["2025-03-01T10:00:00Z", "0000-01-01T00:00:60.123456-23:59", "2562047h47m16.854775807s", "-1.5µs"];
        seeds::texts(&[&quantities[..], &times, &["1,3-5,7", "0-2147483646"]].concat())
    },
    words: &[EDGES, "e E Ki Mi Ei n u m k . + - 000000000 999999999 T Z :59 +00:00 9999 h ms µs ns s ,"],
};

pub const SCHEDULES: Target = Target {
    name: "schedules",
    check: |input| check_schedule(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        let zoned =
            ["*/5 1-3,7 * jan-mar sun\nEurope/Paris\n1743296400", "30 2 * * *\nAustralia/Lord_Howe\n-62135596800"];
        seeds::texts(&[&zoned[..], &["@every 1h30m", "@daily\nUTC\n253402207199", "0 0 29 2 ?"]].concat())
    },
    words: &[EDGES, "* ? / - , 59 23 31 12 dec sat @every @yearly 2562047h Pacific/Apia Africa/Monrovia \n"],
};

pub const NAMES: Target = Target {
    name: "names",
    check: |input| check_names(&String::from_utf8_lossy(input)),
    writes_files: false,
    examples: || {
        let pinned = format!("[::1]:5000/a/b_c:1.0@sha256:{}", "ab".repeat(32));
        let formats = ["2024-02-29T12:30:00.5+01:00", "2 days 3h", "https://u@[::1]:1/%41?a#b", "v2beta1", "aGk="];
        seeds::texts(&[&[&pinned, "busybox", "010.0.0.1/8", "::ffff:1.2.3.4/120", "a.io/B_c"], &formats[..]].concat())
    },
    words: &[EDGES, "docker.io/ index.docker.io/ library/ localhost :latest @ / : :: . - __ [ ] % weeks T Z"],
};

/// The value of `text`, which must be that of its printed form too.
fn reread<T: FromStr<Err: Debug> + ToString + PartialEq + Debug>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse::<T>().expect("what is printed can be read"), value);
    Some(value)
}

fn check_selectors(text: &str) {
    if let Some(selector) = reread::<Selector>(text) {
        let mut object = ConfigMap::default();
        let labels = [("a", "1"), ("a.io/b", ""), ("b", "5")].map(|(key, value)| (key.into(), value.into()));
        object.metadata.labels = BTreeMap::from(labels);
        assert_eq!(selector.matches_object(&Object::new(&object)), selector.matches(&object.metadata.labels));
    }
    _ = parse_fields(text);
    let escaped = text.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
    let terms = parse_fields(&format!("a!={escaped},b=c")).expect("any value can be escaped");
    assert_eq!(Vec::from_iter(terms.iter().map(|term| (&*term.value, term.equal))), [(text, false), ("c", true)]);
}

fn check_scalars(text: &str) {
    if let Some(quantity) = reread::<Quantity>(text) {
        let rounded = quantity.rounded_to_millis();
        assert_eq!(rounded.to_string().parse(), Ok(rounded));
        assert!(rounded.nanos().abs_diff(quantity.nanos()) < 1_000_000);
        assert_eq!(i128::from(quantity.value().signum()), quantity.nanos().signum());
    }
    reread::<Time>(text);
    reread::<MicroTime>(text);
    reread::<Duration>(text);
    if let Ok(indexes) = Indexes::parse(text, i32::MAX) {
        let again = Indexes::parse(&indexes.to_string(), i32::MAX).expect("what is printed can be read");
        assert_eq!([again.count(), again.shared_with(&indexes)], [indexes.count(); 2]);
    }
}

/// The lines are a schedule, a time zone and the time to start from.
fn check_schedule(text: &str) {
    let mut lines = text.lines().map(String::from);
    let spec =
        CronJobSpec { schedule: lines.next().unwrap_or_default(), time_zone: lines.next(), ..Default::default() };
    let Ok(timetable) = Timetable::of(&spec) else { return };
    let start = Time::from_seconds(lines.next().and_then(|line| line.parse().ok()).unwrap_or(0));
    let mut previous = start;
    for run in timetable.after(start).take(2) {
        assert!(run > previous, "{} does not follow {previous}", timetable.local(run));
        assert_eq!(timetable.latest(start, run), Some(run));
        previous = run;
    }
}

fn check_names(text: &str) {
    reread::<Reference>(text);
    if let Some(address) = net::parse_ip(text) {
        assert_eq!(net::canonical_ip(&address.to_string()), Ok(()));
    }
    if let Some(range) = net::parse_cidr(text) {
        assert_eq!(net::parse_cidr(&range.to_string()), Some(range));
    }
    // Validation has one rule for the keys of labels, and selectors have another.
    assert_eq!(names::qualified_name(text).is_ok(), coracle_api::names::is_qualified_name(text));
    for format in ["byte", "date", "date-time", "duration", "uri", "uuid"] {
        assert!(coracle_cel::formats::check(format, text).is_some());
    }
    assert!(preference("v18446744073709551615") <= preference(text) || text.starts_with("v0"));
}
