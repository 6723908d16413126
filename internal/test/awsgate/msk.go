package awsgate

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MSK returns the address of a gate that takes AWS_MSK_IAM logins for a plaintext broker.
// It rewrites the address that the broker advertises, so that no connection goes around it.
func (a *Account) MSK(broker string) string {
	a.tb.Helper()
	return a.listen(func(plain net.Conn) {
		client := tls.Server(plain, a.tls)
		server, err := net.Dial("tcp", broker)
		if err != nil {
			return
		}
		defer server.Close()
		go func() {
			defer client.Close()
			theirs, ours := wireAddress(broker), wireAddress(plain.LocalAddr().String())
			for frame := readFrame(server); frame != nil; frame = readFrame(server) {
				writeFrame(client, bytes.ReplaceAll(frame, theirs, ours))
			}
		}()
		admitted := false
		for frame := readFrame(client); frame != nil; frame = readFrame(client) {
			switch key := kmsg.Key(binary.BigEndian.Uint16(frame)); {
			case key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate:
				var answer []byte
				answer, admitted = a.answerSASL(key, frame)
				writeFrame(client, answer)
			case key == kmsg.ApiVersions || admitted:
				writeFrame(server, frame)
			default:
				return
			}
		}
	})
}

func (a *Account) answerSASL(key kmsg.Key, frame []byte) (answer []byte, admitted bool) {
	request := key.Request()
	request.SetVersion(int16(binary.BigEndian.Uint16(frame[2:])))
	answer = bytes.Clone(frame[4:8])                      // the correlation id
	body := frame[10+binary.BigEndian.Uint16(frame[8:]):] // after the client id
	if request.IsFlexible() {
		answer, body = append(answer, 0), body[1:] // neither header has tags
	}
	_ = request.ReadFrom(body) // one that cannot be read is refused below
	response := request.ResponseKind()
	switch response := response.(type) {
	case *kmsg.SASLHandshakeResponse:
		if request.(*kmsg.SASLHandshakeRequest).Mechanism != "AWS_MSK_IAM" {
			response.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		}
	case *kmsg.SASLAuthenticateResponse:
		response.SASLAuthBytes = []byte(`{"version":"2020_10_22"}`)
		if a.throttles() {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("[id]: Too many connects")
		} else if admitted = a.takesPayload(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes); !admitted {
			response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Access denied")
		}
	}
	return response.AppendTo(answer), admitted
}

// throttles counts a login, unless it is over the limit.
func (a *Account) throttles() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.recent = slices.DeleteFunc(a.recent, func(at time.Time) bool { return time.Since(at) > time.Second })
	if limit := int(a.LoginsPerSecond.Load()); limit > 0 && len(a.recent) >= limit {
		a.Throttled.Add(1)
		return true
	}
	a.recent = append(a.recent, time.Now())
	return false
}

// takesPayload checks a presigned query whose names are in lower case, in a JSON object.
func (a *Account) takesPayload(payload []byte) bool {
	var fields map[string]string
	if json.Unmarshal(payload, &fields) != nil || fields["action"] != "kafka-cluster:Connect" {
		return false
	}
	query := url.Values{}
	for _, name := range []string{"Action", "X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Security-Token", "X-Amz-SignedHeaders", "X-Amz-Signature"} {
		if value, ok := fields[strings.ToLower(name)]; ok {
			query.Set(name, value)
		}
	}
	return a.admits("kafka-cluster", "127.0.0.1", query)
}

func wireAddress(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

// readFrame returns nil at the connection's end.
func readFrame(r io.Reader) []byte {
	var size uint32
	if binary.Read(r, binary.BigEndian, &size) != nil {
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return nil
	}
	return frame
}

// writeFrame leaves a failure to the next read.
func writeFrame(w io.Writer, frame []byte) {
	_, _ = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
}
