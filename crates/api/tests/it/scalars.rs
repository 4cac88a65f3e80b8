use coracle_api::{Duration, MicroTime, Quantity, QuantityFormat, Time};
use proptest::prelude::*;

#[test]
fn quantities_print_in_canonical_form() {
    let cases = [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("1024Mi", "1Gi"),
        ("1.5Gi", "1536Mi"),
        ("0.5Ki", "512"),
        ("0.1Ki", "102400m"),
        ("1e3", "1e3"),
        ("12e2", "1200"),
        ("1E", "1E"),
        ("-0", "0"),
        ("-.25", "-250m"),
        ("0.1n", "1n"),
        ("1e-2000000000", "1e-9"),
        ("0e2000000000", "0"),
        ("0.0000000000000000000000000000000000000000000001Ei", "1n"),
        ("100Ei", "9223372036854775807"),
    ];
    for (written, canonical) in cases {
        assert_eq!(written.parse::<Quantity>().unwrap().to_string(), canonical, "{written}");
    }
}

#[test]
fn malformed_and_huge_quantities_are_refused() {
    for written in ["", "1K", "1 Gi", "1.2.3", "1e", "1e1.5", "abc", "1e30"] {
        assert!(written.parse::<Quantity>().is_err(), "{written}");
    }
}

#[test]
fn quantities_compare_by_value_and_round_up() {
    let quantity = |text: &str| text.parse::<Quantity>().unwrap();
    assert_eq!(quantity("1Ki"), quantity("1024000m"));
    assert_eq!((quantity("1500u").milli_value(), quantity("1m").value()), (2, 1));
    assert_eq!([quantity("1Gi"), quantity("512Mi")].into_iter().sum::<Quantity>().to_string(), "1536Mi");
}

#[test]
fn times_are_rfc_3339_in_utc() {
    assert_eq!("2025-03-01T10:00:00.9+02:00".parse::<Time>().unwrap().to_string(), "2025-03-01T08:00:00Z");
    assert_eq!("1969-12-31T23:59:59.120000Z".parse::<MicroTime>().unwrap().to_string(), "1969-12-31T23:59:59.120000Z");
    assert!("2025-03-01T10:00:00Z".parse::<MicroTime>().is_err());
    for text in ["2025-03-01", "2025-03-01 10:00:00Z", "2025-03-01T10:00Z", "2025-02-30T10:00:00Z"] {
        assert!(text.parse::<Time>().is_err(), "{text}");
    }
}

#[test]
fn durations_print_as_in_go() {
    for text in ["0s", "999ns", "1.5µs", "250ms", "15s", "1m0s", "1h0m1.5s", "-2m3s"] {
        assert_eq!(text.parse::<Duration>().unwrap().to_string(), text);
    }
    assert_eq!("0".parse(), Ok(Duration(0)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_printed_quantity_reads_back_equal(mantissa: i32, power in 0_u32..19, format in 0_usize..3) {
        let format = [QuantityFormat::Decimal, QuantityFormat::Binary, QuantityFormat::Exponent][format];
        let quantity = Quantity::from_nanos(i128::from(mantissa) * 10_i128.pow(power), format);
        prop_assert_eq!(quantity.to_string().parse::<Quantity>().unwrap(), quantity);
    }
}
