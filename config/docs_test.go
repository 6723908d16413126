package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	hclExample = regexp.MustCompile("(?s)```hcl\n(.*?)```")
	firstWord  = regexp.MustCompile(`(?m)^\s*(\w+)`)
)

// pages returns the text of the README and the docs by path.
func pages(t *testing.T, globs ...string) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, glob := range globs {
		paths, _ := filepath.Glob(glob)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all[path] = string(text)
		}
	}
	return all
}

func TestEveryNameIsDocumented(t *testing.T) {
	var manual strings.Builder
	for _, text := range pages(t, "../docs/*.md") {
		manual.WriteString(text)
	}
	for kind, shape := range grammar {
		for _, name := range slices.Concat(shape.attributes, shape.blocks) {
			if !strings.Contains(manual.String(), "\n| `"+name+"`") {
				t.Errorf("%s in the %q block has no table row in docs/", name, kind)
			}
		}
	}
}

// TestExamplesAreValid takes each hcl block for a whole file, or for a part that
// belongs at the top level or directly in a connector block.
func TestExamplesAreValid(t *testing.T) {
	identity := selfSigned(t)
	scope := functions(
		func(name string) (string, bool) {
			if strings.Contains(name, "BROKERS") {
				return "localhost:9092", true
			}
			if strings.Contains(name, "REGISTRY") {
				return "http://localhost:8081", true
			}
			return "postgres://localhost/shop", true
		},
		func(path string) ([]byte, error) {
			if strings.HasSuffix(path, ".pem") || strings.HasSuffix(path, ".key") {
				return identity, nil
			}
			return []byte("application_name=example"), nil
		})
	examples := 0
	for path, text := range pages(t, "../*.md", "../docs/*.md") {
		for _, match := range hclExample.FindAllStringSubmatch(text, -1) {
			examples++
			if _, err := parse(path, []byte(complete(match[1])), scope); err != nil {
				t.Errorf("%v\nin the example:\n%s", err, match[1])
			}
		}
	}
	if examples == 0 {
		t.Error("found no example")
	}
}

// complete adds what an example leaves out.
func complete(example string) string {
	has := func(name string) bool { return regexp.MustCompile(`(?m)^\s*` + name + `\b`).MatchString(example) }
	if !has("connector") {
		top, inner := example, ""
		if !slices.Contains(grammar[""].blocks, firstWord.FindStringSubmatch(example)[1]) {
			top, inner = "", example
		}
		if !has("postgres") {
			inner += "postgres { url = \"host=db\" }\n"
		}
		if !has("tables") {
			inner += "tables = [\"*.*\"]\n"
		}
		example = fmt.Sprintf("%sconnector \"example\" {\n%s}\n", top, inner)
	}
	if !has("kafka") {
		example += "kafka { brokers = [\"localhost:9092\"] }\n"
	}
	return example
}

// selfSigned returns a certificate and its key in one PEM text.
func selfSigned(t *testing.T) []byte {
	t.Helper()
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	return append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
}
