//! Arithmetic modulo the prime 2¹²⁷ − 1.
//!
//! Values have 64 bits and the factors that are shown have 16. Such a sum never reaches the prime,
//! so an equation that holds modulo it holds exactly.

const PRIME: u128 = (1 << 127) - 1;
/// The largest numerator or denominator of a factor that is shown.
const SMALL: u128 = 1 << 15;

#[inline]
pub(crate) fn from_integer(number: i128) -> u128 {
    (number + (number >> 127 & PRIME as i128)) as u128
}

/// Converts a field element to the congruent integer that is nearest to zero.
pub(crate) fn to_integer(element: u128) -> i128 {
    element as i128 - if element > PRIME / 2 { PRIME as i128 } else { 0 }
}

#[inline]
pub(crate) fn add(a: u128, b: u128) -> u128 {
    reduce(a + b)
}

#[inline]
pub(crate) fn subtract(a: u128, b: u128) -> u128 {
    reduce(a + (PRIME - b))
}

#[inline]
pub(crate) fn multiply(a: u128, b: u128) -> u128 {
    let halves = |it: u128| (it as u64 as u128, it >> 64);
    let ((a_low, a_high), (b_low, b_high)) = (halves(a), halves(b));
    let middle = a_low * b_high + a_high * b_low;
    let (low, carry) = (a_low * b_low).overflowing_add(middle << 64);
    let high = a_high * b_high + (middle >> 64) + u128::from(carry);
    // 2¹²⁸ is congruent to 2, so the high half counts twice.
    reduce(reduce(low) + (high << 1))
}

pub(crate) fn inverse(element: u128) -> u128 {
    let step = |power: u128, bit: u32| match (multiply(power, power), (PRIME - 2) >> bit & 1) {
        (square, 1) => multiply(square, element),
        (square, _) => square,
    };
    (0..127).rev().fold(1, step)
}

/// The numerator and positive denominator of the small fraction that an element is, if any.
pub(crate) fn fraction(element: u128) -> Option<(i128, i128)> {
    let (mut rests, mut factors) = ([PRIME, element], [0i128, 1]);
    while rests[1] > SMALL {
        let quotient = rests[0] / rests[1];
        if quotient > SMALL || factors[1].unsigned_abs() > SMALL {
            return None;
        }
        factors = [factors[1], factors[0] - quotient as i128 * factors[1]];
        rests = [rests[1], rests[0] % rests[1]];
    }
    let [_, denominator] = factors;
    (denominator.unsigned_abs() <= SMALL)
        .then(|| (rests[1] as i128 * denominator.signum(), denominator.abs()))
}

#[inline]
fn reduce(number: u128) -> u128 {
    let folded = (number & PRIME) + (number >> 127);
    if folded >= PRIME { folded - PRIME } else { folded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_exact_and_fractions_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (a, b) = (i128::from(random.i64(..)), i128::from(random.i32(..)) << 20 | 1);
            assert_eq!(to_integer(multiply(from_integer(a), from_integer(b))), a * b);
            let (above, below) = (random.i128(-999..999), random.i128(1..999));
            let element = multiply(from_integer(above), inverse(from_integer(below)));
            let (numerator, denominator) = fraction(element).unwrap();
            assert_eq!(numerator * below, above * denominator);
            assert_eq!(fraction(random.u128(..PRIME)), None);
        }
    }
}
