package redact

import (
	"encoding/base64"
	"strings"
	"testing"

	"sluice/internal/rawjson"
)

// check masks text as it is, in a JSON string, and in JSON inside one. «…» marks what must go.
func check(t *testing.T, marked string) {
	t.Helper()
	var text, want strings.Builder
	for rest, more := marked, true; more; {
		var kept, secret string
		kept, rest, more = strings.Cut(rest, "«")
		secret, rest, _ = strings.Cut(rest, "»")
		text.WriteString(kept + secret)
		if want.WriteString(kept); more {
			want.WriteString("█")
		}
	}
	r := New(nil)
	for depth, in := 0, []byte(text.String()); depth < 3; depth, in = depth+1, rawjson.Quote(string(in)) {
		out, _ := r.Text(in)
		if depth > 0 {
			out, _ = r.JSON(in)
		}
		for range depth {
			out = rawjson.Unquote(out)
		}
		got := string(out)
		for start := strings.Index(got, "["+marker); start >= 0; start = strings.Index(got, "["+marker) {
			got = got[:start] + "█" + got[start+strings.IndexByte(got[start:], ']')+1:]
		}
		if got != want.String() {
			t.Errorf("at depth %d:\n got %q\nwant %q", depth, got, want.String())
			return
		}
	}
}

func TestEveryFormat(t *testing.T) {
	if n := len(rules().rules); n > maxRules {
		t.Fatalf("%d rules do not fit a group's bits", n)
	}
	for _, f := range formats {
		var alphabet []byte
		for _, c := range []byte(letters) {
			if is(c, f.body) {
				alphabet = append(alphabet, c)
			}
		}
		for _, prefix := range f.prefixes {
			token := prefix + made(string(alphabet), f.least)
			check(t, "«"+token+"»")
			check(t, "line\n«"+token+"», \x1b[32m«"+token+"»\x1b[0m and a%3D«"+token+"» too")
			check(t, "short "+token[:len(token)-1]+" inside x"+token+" example "+prefix+strings.Repeat("x", f.least))
		}
	}
}

func TestPrivateKeys(t *testing.T) {
	begin, end := "-----BEGIN RSA "+"PRIVATE KEY-----", "-----END RSA "+"PRIVATE KEY-----"
	a, b := made(letters+"+/", 64), made(letters+"+/", 65)[:64]
	for _, text := range []string{
		begin + "\n«" + a + "\n" + b + "\nQ1w==»\n" + end + "\nafter",
		begin + "\r\n«" + a + "\r\n" + b + "»\r\n" + end,
		begin + "\nProc-Type: 4,ENCRYPTED\n\n«" + a + "\n" + b + "»\n" + end,
		"1\t" + begin + "\n2\t«" + a + "»\n3\t«" + b + "»\n4\t«Q1w=»\n5\t" + end,
		"key: |\n    " + begin + "\n    «" + a + "\n    Q1w=»\n    " + end,
		begin + "\n«" + a + "\n" + b[:20] + "»",
		`{"private_key": "` + begin + `\n«` + a + `\n` + b + `»\n` + end + `\n"}`,
		`if strings.HasPrefix(s, "` + begin + `") { return parse(s) }`,
		"-----BEGIN CERTIFICATE-----\n" + a + "\n-----END CERTIFICATE-----",
	} {
		check(t, text)
	}
}

func TestWholeWaitsForTheEndOfAKey(t *testing.T) {
	key := "-----BEGIN " + "PRIVATE KEY-----\nAAAA\n"
	for text, want := range map[string]string{
		"one\ntw": "one\n", "one\nkey: " + key: "one\n", key + "-----END\nx": key + "-----END\n", "-----BEGIN X-----\n": "-----BEGIN X-----\n",
	} {
		if got := text[:Whole([]byte(text))]; got != want {
			t.Errorf("of %q: %q", text, got)
		}
	}
}

func TestNamedSecrets(t *testing.T) {
	part := func(s string) string { return base64.RawURLEncoding.EncodeToString([]byte(s)) }
	jwt := part(`{"alg":"HS256","typ":"JWT"}`) + "." + part(`{"sub":"1234567890"}`) + "." + made(letters, 43)
	expand := strings.NewReplacer("KEY32", made(letters, 32), "JWT", jwt)
	for _, text := range []string{
		`{"user":"ann","password":"«hunter2»","next":1}`,
		`{"Password" : "«correct horse \"battery\" \\»", "db": {"client_secret": "«abc»"}}`,
		`{"password":"«my-secret-password»","apiKey":"«k»","x-api-key":"«KEY32»"}`,
		`{"password":"«пароль»"}`,
		"DB_PASSWORD=«café-пароль»\n",
		`{"password":"«ab%22cd%0Aef»"} mysql://app:«caf%C3%A9%20noir»@db/app`,
		"login failed for ann, password: «hunter22» (attempt 2)\ndb:\n  password: «P@ssw0rd.1»\n",
		"A_PASSWORD=«*x)y]»\nB_PASSWORD=«-ab1.cd2»\nC_PASSWORD=«a,b;c1»\nD_PASSWORD=«correct.horse»\n",
		`{'password': '«hunter2»'}`,
		`{"access_token":"«KEY32»","token_type":"bearer"}`,
		"HOST=db\nDB_PASSWORD=«p@ss(w0rd!»\nexport API_KEY=\"«two words»\"\nDEPLOY_TOKEN=«KEY32»\nPORT=80",
		"aws_secret_access_key = «KEY32»\nregion = us-east-1",
		"db:\n  password: «hunter2»\n  user: ann\n  passphrase: «swordfish» # old\n",
		`connect(user="ann", password="«swordfish»")`,
		"https://example.com/a?api_key=«KEY32»&page=2",
		"https://example.com/cb#access_token=«KEY32»&state=1 and password=«hunter2»&user=ann",
		"[link](https://example.com/a?api_key=«KEY32»)",
		"Server=db;Password=«hunter2»;Pooling=true",
		"mysql --password=«swordfish» app",
		"login --password «hunter22» --api-key «KEY32» --user ann",
		"<server>\n  <password>«swordfish»</password>\n  <apiKey>«KEY32»</apiKey>\n</server>",
		"postgres://app:«s3cr%40t»@db.example:5432/app and redis://:«hunter2»@cache",
		"Authorization: Bearer «KEY32»\nAccept: */*",
		`{"Authorization":"Basic «` + part("aladdin:opensesame") + `»"}`,
		"the token is «JWT».",
		made("0123456789abcdef", 64) + "\nAPI_KEY=«KEY32KEY32»\nPASSWORD=«hunter2»\n",
	} {
		check(t, expand.Replace(text))
	}
	for _, text := range []string{
		`{"nextPageToken":"KEY32","next_token":"KEY32","nextCursor":"JWT","progressToken":"KEY32","token":"KEY32"}`,
		"NEXT_PAGE_TOKEN=KEY32 commit " + made("0123456789abcdef", 40) + " sha256:" + made("0123456789abcdef", 64) + " 123e4567-e89b-12d3-a456-426614174000",
		`{"password":{"type":"string"},"secret":true,"api_key":"","passwd":null,"required":["password","secret"]}`,
		`{"password":"Enter your password","confirmPassword":"Password","apiKey":"${API_KEY}","secret":"<your secret>","generate-password":"^1.7.0"}`,
		`{"privateKey":"~/.ssh/id_ed25519","password":"********","secretName":"db-credentials"}`,
		"password := r.FormValue(\"password\")\npassword = getpass()\nself.password = password\nif password == \"\" {",
		"interface User {\n  password: string;\n  apiKey: ApiKey\n  secret: config.secret,\n}",
		"PASSWORD=os.environ[\"PASSWORD\"]\nAPI_KEY=$API_KEY\nSECRET=$(cat file)\nconst FieldPassword = \"password\"",
		"connect(password=password, api_key=args.api_key)",
		"interface Keys {\n  privateKey: Uint8Array\n  secretKey: Ed25519PrivateKey\n  password: Option<String>\n  secret: &[u8; 32]\n  private_key: x25519.X25519PrivateKey\n  sign(secretKey: Uint8Array): string\n}",
		"the --password option, --api-key API_KEY, --password <password> --secret db-login-2, a password hunter22",
		"login <password> <host>, <password>${env.PASS}</password> <password>string</password> <secret>db-login</secret> <key>KEY32</key>",
		"--- PASS: TestSecret/ipv4 (0.00s)",
		"https://example.com:8080/a@b http://user:password@host git@example.com:a/b.git https://${USER}:${PASS}@host",
		"Authorization: Bearer $TOKEN, basic understanding, a bearer instrument",
		"task-management-and-scheduling-for-everyone sk-learn npm_config_registry",
	} {
		check(t, expand.Replace(text))
	}
}

func TestSecretOrSetting(t *testing.T) {
	key := made(letters, 32)
	for pair, want := range map[string]bool{
		"GITHUB_TOKEN=anything-at-all": true, "DB_PASS=swordfish": true, "Authorization=Bearer " + key: true, "STRIPE=" + key: true,
		"DATABASE_URL=postgres://app:hunter22@db/app": true, "apiKey=some-words": true, "SLACK_WEBHOOK_URL=https://example.com/" + key: true,
		"NODE_ENV=development": false, "API_URL=https://api.example.com/v1": false, "TOKEN_URL=https://example.com/token": false,
		"PWD=/home/ann/src": false, "PATH=/usr/bin:/bin": false, "GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json": false,
		"CLIENT_ID=" + key: false, "TENANT=123e4567-e89b-12d3-a456-426614174000": false, "MAX_TOKENS=100000000": false, "APP_NAME=my-great-app": false, "SSH_AUTH_SOCK=/tmp/ssh-" + key[:10] + "/agent.12": false,
		"TMPDIR=/var/folders/" + key: false, "AWS_REGION=us-east-1": false, "DATABASE_URL=postgres://db.example/app": false,
		"VAULT_SECRET_ID=123e4567-e89b-12d3-a456-426614174000": true, "TELEGRAM_API_HASH=" + made("0123456789abcdef", 32): true, "POSTHOG_PROJECT_KEY=" + key: true,
		"SECRET_ID=production/billing/database": false, "JIRA_PROJECT_KEY=PLATFORM": false, "COOKIE_DOMAIN=example.com": false, "PASSWORD_HASH_ALGORITHM=argon2id": false,
		"GOOGLE_APPLICATION_CREDENTIALS=service-account.json": false, "HOSTNAME=web-7d9f8b6c5d-x2k4p": false,
		"SLUICE_HOME=/tmp/TestX123/001": false, "S3_BUCKET=acme-uploads-2024-eu-west-1": false, "GIT_AUTHOR_EMAIL=ann@example.com": false,
	} {
		if name, value, _ := strings.Cut(pair, "="); Secret(name, value) != want {
			t.Errorf("Secret(%s) = %t", pair, !want)
		}
	}
}
