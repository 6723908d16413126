package pgtext

import (
	"cmp"
	"math/big"
	"strings"
)

// MoneySample is the SQL of a value from whose text NewMoney learns a locale. The whole
// part has sampleDigits digits.
const (
	MoneySample  = "(-1234567)::money::text"
	sampleDigits = 7
)

// Money reads and writes the text of money in one lc_monetary.
type Money struct {
	// Scale is the number of digits after the point.
	Scale int
	point string
}

// NewMoney takes the text of MoneySample, or "" for the C locale.
func NewMoney(sample string) Money {
	sample = cmp.Or(sample, "-$1,234,567.00")
	m := Money{Scale: -sampleDigits, point: "."}
	for i := range len(sample) {
		if !isDigit(sample[i]) {
			continue
		}
		m.Scale++
		if m.Scale == 1 {
			m.point = sample[i-1 : i]
		}
	}
	return m
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// AppendAmount appends a value's amount as a numeric: -1234.50 for -1.234,50 € or for
// ($1,234.50). It counts digits, since a currency's symbol can have a point in it.
func (m Money) AppendAmount(dst, text []byte) ([]byte, error) {
	dst = append(dst, '-')
	first, negative := len(dst), false
	for _, b := range text {
		if isDigit(b) {
			dst = append(dst, b)
		} else if b == '-' || b == '(' {
			negative = true
		}
	}
	point := len(dst) - m.Scale
	if point <= first {
		return nil, ErrSyntax
	}
	if m.Scale > 0 {
		dst = append(dst, 0)
		copy(dst[point+1:], dst[point:])
		dst[point] = '.'
	}
	if negative {
		return dst, nil
	}
	return append(dst[:first-1], dst[first:]...), nil
}

// Format returns a text that both the server and AppendAmount read as the amount.
func (m Money) Format(amount string) (string, error) {
	exact, ok := new(big.Rat).SetString(amount)
	if !ok {
		return "", ErrSyntax
	}
	return strings.Replace(exact.FloatString(m.Scale), ".", m.point, 1), nil
}
