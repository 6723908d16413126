package ownership

import "testing"

func TestWhichClaimWins(t *testing.T) {
	at := func(offset int64, connector, value string) claim {
		c := claim{Topic: "t", TopicID: "id", writer: writer{"offsets", connector}, Value: value, offset: offset}
		if value != "" {
			c.Field, c.Keys = "shard", "json"
		}
		return c
	}
	deleted, adopted := at(1, "they", ""), at(1, "they", "")
	deleted.TopicID, adopted.Adopted = "earlier", true
	for name, test := range map[string]struct {
		value                 string
		stated                []claim
		inUse, adopt, refused bool
	}{
		"we were quicker":           {stated: []claim{at(2, "they", ""), at(1, "we", "")}},
		"they were quicker":         {stated: []claim{at(2, "we", ""), at(1, "they", "")}, refused: true},
		"their topic was deleted":   {stated: []claim{deleted}},
		"both had it before claims": {stated: []claim{at(1, "they", "")}, inUse: true},
		"we adopt":                  {stated: []claim{adopted}, adopt: true},
		"they have adopted":         {stated: []claim{adopted}, inUse: true, adopt: true, refused: true},
		"another shard":             {value: "a", stated: []claim{at(1, "they", "b")}},
		"the same shard":            {value: "a", stated: []claim{at(1, "they", "a")}, refused: true},
		"a part of their topic":     {value: "a", stated: []claim{at(1, "they", "")}, refused: true},
		"all of a shared topic":     {stated: []claim{at(1, "we", "a"), at(2, "they", "b")}, refused: true},
	} {
		want := at(0, "we", test.value)
		refusal := standingOf(want, test.stated).refusal(want, test.inUse, test.adopt)
		if (refusal != nil) != test.refused {
			t.Errorf("%s: the refusal is %v", name, refusal)
		}
	}
}
