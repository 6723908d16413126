package conninfo

import (
	"crypto/tls"
	"fmt"
	"strings"
	"testing"
)

// Each of libpq's parameters that names no file, with a value that libpq takes.
const libpq = `hostaddr=127.0.0.1 port=5432 dbname=shop user=app password=hunter2 require_auth=md5 channel_binding=prefer
	connect_timeout=5 fallback_application_name=app keepalives=1 keepalives_idle=30 keepalives_interval=10 keepalives_count=0
	tcp_user_timeout=1000 gssencmode=disable gssencmode=prefer gssencmode=require sslmode=require requiressl=0 requiressl=1
	sslnegotiation=postgres sslcompression=1 sslkeylogfile=hunter2 sslpassword=hunter2 sslcertmode=allow sslcrl=hunter2
	sslcrldir=hunter2 sslsni=1 requirepeer=postgres ssl_min_protocol_version=TLSv1.2 ssl_max_protocol_version=TLSv1.3
	min_protocol_version=3.0 max_protocol_version=latest krbsrvname=postgres gsslib=gssapi gssdelegation=0 gssdelegation=1
	scram_client_key=hunter2 scram_server_key=hunter2 target_session_attrs=any load_balance_hosts=random oauth_issuer=hunter2
	oauth_client_id=hunter2 oauth_client_secret=hunter2 oauth_scope=hunter2 sslcrl= hostaddr= keepalives_idle=`

// Values that libpq refuses too.
const wrong = `hostaddr=hunter2 hostaddr=127.0.0.1,127.0.0.2 keepalives=hunter2 keepalives_idle=-1 keepalives_count=99999999999
	gssencmode=hunter2 ssl_min_protocol_version=hunter2 ssl_max_protocol_version=TLSv1.1`

func TestEachParameterIsUsedOrNamed(t *testing.T) {
	for parameter := range strings.FieldsSeq(libpq + " " + wrong) {
		name, _, _ := strings.Cut(parameter, "=")
		for _, start := range []string{"host=db password=hunter2 ", "postgres://app:hunter2@db/shop?"} {
			switch cfg, err := Parse(start + parameter); {
			case err == nil:
				if _, sent := cfg.RuntimeParams[name]; sent || !strings.Contains(libpq, parameter) {
					t.Errorf("%s%s is accepted, and the server gets %v", start, parameter, cfg.RuntimeParams)
				}
			case !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2"):
				t.Errorf("%s%s: %v", start, parameter, err)
			}
		}
	}
}

func TestSecurityThatIsNotProvidedIsRefused(t *testing.T) {
	_, err := Parse("host=db sslcrl=a gssencmode=require requiressl=1 requirepeer=postgres")
	for _, name := range []string{"sslcrl", "gssencmode", "requiressl", "requirepeer"} {
		if err == nil || !strings.Contains(err.Error(), "remove "+name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSettingsStillReachTheServer(t *testing.T) {
	cfg, err := Parse("host=db work_mem=8MB tcp_user_timeout=10s my.setting=1 application_name=a fallback_application_name=b")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"work_mem": "8MB", "tcp_user_timeout": "10s", "my.setting": "1", "application_name": "a", "fallback_application_name": ""} {
		if got := cfg.RuntimeParams[name]; got != want {
			t.Errorf("%s is %q", name, got)
		}
	}
}

func TestHostAddressesAndTLS(t *testing.T) {
	for text, want := range map[string]string{
		"host=db hostaddr=127.0.0.2 sslmode=verify-full":          "127.0.0.2 as db;",
		"host=a,b hostaddr=127.0.0.2,::1 sslmode=prefer":          "127.0.0.2 as a;127.0.0.2;::1 as b;::1;",
		"host=a,b hostaddr=,127.0.0.2 sslmode=disable":            "a;127.0.0.2;",
		"host=/tmp hostaddr=127.0.0.2 sslmode=verify-full":        "127.0.0.2 as 127.0.0.2;",
		"postgres://%2Ftmp/shop?hostaddr=::1&sslmode=verify-full": "::1 as ::1;",
	} {
		cfg, err := Parse(text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
			continue
		}
		var got strings.Builder
		for _, a := range Attempts(cfg) {
			if got.WriteString(a.Host); a.TLSConfig != nil {
				fmt.Fprint(&got, " as ", a.TLSConfig.ServerName)
			}
			got.WriteByte(';')
		}
		if got.String() != want {
			t.Errorf("%s: %s", text, &got)
		}
	}
	cfg, err := Parse("host=a,b sslmode=require ssl_min_protocol_version=TLSv1.3")
	if err != nil || cfg.TLSConfig.MinVersion != tls.VersionTLS13 || cfg.Fallbacks[0].TLSConfig.MinVersion != tls.VersionTLS13 {
		t.Errorf("the least TLS version is not set on every host: %v", err)
	}
}
