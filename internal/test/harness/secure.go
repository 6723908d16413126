package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/pgsource/pgsource/testenv"
)

// Identity is a certificate for 127.0.0.1 and its key.
type Identity struct {
	CertPEM, KeyPEM string
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
}

// NewIdentity returns one that the authority signed, or for nil an authority.
func NewIdentity(t *testing.T, name string, authority *Identity) *Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        authority == nil, BasicConstraintsValid: true,
	}
	if authority == nil {
		authority = &Identity{cert: template, key: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, authority.cert, key.Public(), authority.key)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return &Identity{
		CertPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		KeyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
		cert:    cert, key: key,
	}
}

// SecretMark is in every password of these tests, right or wrong.
const SecretMark = "s3cret"

// OneItem gives a database the table that most tests of operations need.
const OneItem = `CREATE TABLE items (id int PRIMARY KEY, note text); INSERT INTO items VALUES (1, 'one')`

// Says expects each text in an output, and no password.
func Says(t testing.TB, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("no %q in:\n%s", text, output)
		}
	}
	if strings.Contains(output, SecretMark) {
		t.Errorf("a password is printed in:\n%s", output)
	}
}

// IsRefused expects check and run to give the same cause, and run to halt and not retry.
func IsRefused(t *testing.T, e *Env, texts ...string) {
	t.Helper()
	Says(t, e.Run(1, "check").Stdout(), texts...)
	Says(t, e.DrainHalts().Log(), texts...)
}

// SecureKafka is one broker with a listener for each way to connect. The harness
// uses the plaintext one, whose anonymous user may do anything.
type SecureKafka struct {
	*testenv.Kafka
	Authority *Identity
}

// KafkaPassword is that of every user of a SecureKafka.
const KafkaPassword = "right-" + SecretMark

// NewSecureKafka starts the broker.
func NewSecureKafka(t *testing.T) *SecureKafka {
	t.Helper()
	authority := NewIdentity(t, "authority", nil)
	broker := NewIdentity(t, "broker", authority)
	dir := t.TempDir()
	for name, text := range map[string]string{"keys.pem": broker.KeyPEM + broker.CertPEM, "trust.pem": authority.CertPEM} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const module = "org.apache.kafka.common.security."
	return &SecureKafka{Authority: authority, Kafka: testenv.NewKafka(t, testenv.KafkaOptions{
		Listeners: map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL"},
		Properties: []string{
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + filepath.Join(dir, "keys.pem"),
			"ssl.truststore.type=PEM", "ssl.truststore.location=" + filepath.Join(dir, "trust.pem"),
			"listener.name.mutual.ssl.client.auth=required",
			"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			fmt.Sprintf(`listener.name.login.plain.sasl.jaas.config=%splain.PlainLoginModule required user_admin=%q user_limited=%[2]q;`, module, KafkaPassword),
			"listener.name.login.scram-sha-256.sasl.jaas.config=" + module + "scram.ScramLoginModule required;",
			"listener.name.login.scram-sha-512.sasl.jaas.config=" + module + "scram.ScramLoginModule required;",
			// Kafka's default validator takes unsigned tokens, but does enforce their expiry.
			"listener.name.login.oauthbearer.sasl.jaas.config=" + module + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="admin";`,
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users=User:ANONYMOUS;User:admin;User:CN=client",
		},
		FormatArgs: []string{
			"--add-scram", "SCRAM-SHA-256=[name=admin,password=" + KafkaPassword + "]",
			"--add-scram", "SCRAM-SHA-512=[name=admin,password=" + KafkaPassword + "]",
		},
	})}
}

// Env returns a connector that uses the listener, with hcl in its kafka block.
func (k *SecureKafka) Env(t *testing.T, listener, hcl string) *Env {
	t.Helper()
	e := NewOn(t, Servers{Kafka: k.Kafka})
	e.Exec(OneItem)
	e.Config.Brokers, e.Config.Kafka = []string{k.Nodes[0].Listeners[listener]}, hcl
	e.WriteFile("ca.pem", k.Authority.CertPEM)
	e.WriteFile("password", KafkaPassword+"\n")
	return e
}

// TrustCA is the tls block for a SecureKafka.
const TrustCA = "tls { ca = file(\"ca.pem\") }\n"

// SASLLogin is the tls and sasl blocks for a user of a SecureKafka.
func SASLLogin(mechanism, user string) string {
	return TrustCA + fmt.Sprintf("sasl {\nmechanism = %q\nusername = %q\npassword = file(\"password\")\n}", mechanism, user)
}

// ACL is one operation in the table of docs/setup.md.
type ACL struct{ Resource, Operation string }

// Grant gives the ACL to the user limited, and waits until the broker shows it.
func (a ACL) Grant(e *Env) {
	var operation kadm.ACLOperation
	e.Must(operation.UnmarshalText([]byte(a.Operation)))
	grant := kadm.NewACLs().Allow("User:limited").AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
	switch a.Resource {
	case "Data topics":
		grant.Topics(e.Name + ".").ResourcePatternType(kadm.ACLPatternPrefixed)
	case "Offsets topic":
		grant.Topics(e.OffsetsTopic())
	case "Group":
		grant.Groups(e.Name)
	default:
		grant.TransactionalIDs(e.OffsetsTopic() + "." + e.Name)
	}
	admin := kadm.NewClient(e.Client(kgo.ClientID("test")))
	_, err := admin.CreateACLs(e.T.Context(), grant)
	e.Must(err)
	e.Await("the ACL", func() bool {
		found, err := admin.DescribeACLs(e.T.Context(), grant)
		return err == nil && len(found[0].Described) > 0
	})
}

// KeywordURL returns a keyword string for the test's database.
func (e *Env) KeywordURL(user, more string) string {
	host, port, err := net.SplitHostPort(e.Postgres.Addr)
	e.Must(err)
	return fmt.Sprintf("host=%s port=%s dbname=%s user=%s %s", host, port, e.DB.Name, user, more)
}
