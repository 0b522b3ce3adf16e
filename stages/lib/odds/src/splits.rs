//! Whether a property tells two sets of samples apart.

/// The chance that the first set has so many of the samples with the property, or more, if the
/// property has nothing to do with the sets: Fisher's exact test. Each is `[with it, all]`.
pub fn chance_of_split([hits, first]: [usize; 2], [other_hits, second]: [usize; 2]) -> f64 {
    let ln_choose = |all: usize, some: usize| -> f64 {
        (0..some.min(all - some))
            .map(|index| ((all - index) as f64 / (index + 1) as f64).ln())
            .sum()
    };
    let (total, whole) = (hits + other_hits, ln_choose(first + second, hits + other_hits));
    let chance =
        |own: usize| (ln_choose(first, own) + ln_choose(second, total - own) - whole).exp();
    (hits..=first.min(total)).map(chance).sum()
}

#[test]
fn the_lady_tasting_tea() {
    assert!((chance_of_split([4, 4], [0, 4]) - 1.0 / 70.0).abs() < 1e-12);
    assert!((chance_of_split([3, 4], [1, 4]) - 17.0 / 70.0).abs() < 1e-12);
    assert!((chance_of_split([0, 0], [0, 4]) - 1.0).abs() < 1e-12);
}
