package history

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

func TestHiddenColumnsOfManyPartitionsAreStoredCompactly(t *testing.T) {
	for name, shifts := range map[string]int{"alike": 1, "each numbered by itself": 50} {
		var list HiddenList
		for leaf := range 2000 {
			for column := range 45 {
				list = append(list, Hidden{
					OID: uint32(90000 - leaf), Number: int16(2 + column + leaf%shifts),
					Name: fmt.Sprint("a_personal_column_", column), Masked: column == 3,
				})
			}
		}
		data, err := json.Marshal(list)
		if err != nil || len(data) > 1<<20 {
			t.Fatalf("%s: %d bytes, %v", name, len(data), err)
		}
		var back HiddenList
		err = json.Unmarshal(data, &back)
		if err != nil || !slices.Equal(back, list) {
			t.Errorf("%s: %d of %d columns came back, or others: %v", name, len(back), len(list), err)
		}
	}
}

func TestPlainListOfHiddenColumnsOpens(t *testing.T) {
	var list HiddenList
	err := json.Unmarshal([]byte(`[{"oid":7,"number":2,"name":"ssn","masked":true},{"oid":8,"name":""}]`), &list)
	want := HiddenList{{OID: 7, Number: 2, Name: "ssn", Masked: true}, {OID: 8}}
	if err != nil || !slices.Equal(list, want) {
		t.Errorf("got %v, %v", list, err)
	}
}

func TestDamagedListOfHiddenColumnsIsRefused(t *testing.T) {
	many, _ := json.Marshal(make([]int, 5000))
	for _, data := range []string{
		`{"columns":[],"groups":[{"oids":[1],"columns":[0]}]}`,
		`{"columns":[{"name":"a"}],"groups":[{"oids":[1],"columns":[-1]}]}`,
		fmt.Sprintf(`{"columns":[{"name":"a"}],"groups":[{"oids":%s,"columns":%[1]s}]}`, many),
	} {
		if json.Unmarshal([]byte(data), new(HiddenList)) == nil {
			t.Errorf("accepted %.80s", data)
		}
	}
}
