package kafka

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// undecided holds records that were read from behind an open transaction, in the order of
// their offsets, until their own transactions have ended. A broker shows a reader of committed
// records nothing from there on, even if that transaction is none of the reader's business.
type undecided []heldRecord

type heldRecord struct {
	*kgo.Record
	committed bool
}

func (u *undecided) add(r *kgo.Record) {
	*u = append(*u, heldRecord{r, !r.Attrs.IsTransactional()})
}

// decide takes the marker that ends a producer's transaction. Its key is a version and a type.
func (u *undecided) decide(marker *kgo.Record) {
	if len(marker.Key) < 4 {
		return
	}
	open := func(r heldRecord) bool { return !r.committed && r.ProducerID == marker.ProducerID }
	switch kmsg.ControlRecordKeyType(binary.BigEndian.Uint16(marker.Key[2:])) {
	case kmsg.ControlRecordKeyTypeAbort:
		*u = slices.DeleteFunc(*u, open)
	case kmsg.ControlRecordKeyTypeCommit:
		for i, r := range *u {
			(*u)[i].committed = r.committed || open(r)
		}
	default:
	}
}

// release passes on the records that have no open one before them.
func (u *undecided) release(each func(*kgo.Record) error) error {
	for len(*u) > 0 && (*u)[0].committed {
		first := (*u)[0].Record
		*u = (*u)[1:]
		if err := each(first); err != nil {
			return err
		}
	}
	return nil
}
