package pgtext

// Composite scans composite values such as (1,,"a b"). The text () is one NULL
// field, though a type without fields prints the same. The zero value is ready
// for Reset.
type Composite struct {
	unquoter
	rest []byte
	lead byte // what must stand before the next field
}

// Reset starts on a value.
func (c *Composite) Reset(text []byte) { c.rest, c.lead = text, '(' }

// Next returns the next token and, for an Item, its text, which is valid until
// the next call. The caller stops at End or Invalid.
func (c *Composite) Next() (Token, []byte) {
	if c.lead == ',' && string(c.rest) == ")" {
		c.rest = nil
		c.release()
		return End, nil
	}
	if len(c.rest) < 2 || c.rest[0] != c.lead {
		return Invalid, nil
	}
	c.rest, c.lead = c.rest[1:], ','
	if c.rest[0] == '"' {
		text, rest, ok := c.unquote(c.rest)
		if !ok {
			return Invalid, nil
		}
		c.rest = rest
		return Item, text
	}
	text, rest := cutBefore(c.rest, ',', ')')
	c.rest = rest
	if len(text) == 0 {
		return Null, nil
	}
	return Item, text
}
