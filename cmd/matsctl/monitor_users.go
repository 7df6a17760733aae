package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/crypto/bcrypt"
	encoding "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// shortestPassword is for those in plain text. A hash does not tell.
	shortestPassword = 12
	// highestCost is that of htpasswd, and already takes seconds.
	highestCost = 17
)

var (
	// A bcrypt hash may be followed by a comment, or by further fields.
	bcryptHash = regexp.MustCompile(`^(\$2[aby]\$\d\d\$[./A-Za-z0-9]{53})\s*(?:[:#].*)?$`)
	otherHash  = regexp.MustCompile(`^(\$|\{(S?SHA\d*|S?MD5|CRYPT)\})`)
	// A hash from crypt has no mark but its length, and the two zero bits that end it.
	cryptHash = regexp.MustCompile(`^[./A-Za-z0-9]{12}[.26AEIMQUYcgkosw]$`)
)

// A credential is either a bcrypt hash with its cost, or a password in plain text.
type credential struct {
	hash     []byte
	cost     int
	password string
}

// readUsers returns the credentials by name. Its errors never quote a password.
func readUsers(file string) (map[string]credential, error) {
	data, err := os.ReadFile(file)
	if err == nil {
		data, _, err = transform.Bytes(encoding.BOMOverride(encoding.UTF8.NewDecoder()), data)
	}
	if err != nil {
		return nil, fmt.Errorf("-users: %w", err)
	}
	users := map[string]credential{}
	for i, line := range strings.Split(string(data), "\n") {
		// Files that were joined have a byte order mark further down.
		if line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")); line == "" || line[0] == '#' && !strings.ContainsFunc(line, isControl) {
			continue
		}
		name, c, err := parseUser(line)
		if _, repeated := users[name]; repeated {
			err = fmt.Errorf("%q has a password already; remove one of the lines", name)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, i+1, err)
		}
		users[name] = c
	}
	if len(users) == 0 {
		return nil, fmt.Errorf("%s names nobody; add a user with htpasswd -B", file)
	}
	return users, nil
}

func isControl(r rune) bool { return unicode.IsControl(r) && r != '\t' }

func parseUser(line string) (name string, c credential, err error) {
	name, secret, _ := strings.Cut(line, ":")
	name, secret = strings.TrimSpace(name), strings.TrimSpace(secret)
	switch {
	case strings.ContainsFunc(line, isControl) || strings.ContainsRune(line, unicode.ReplacementChar):
		err = errors.New("this line is in another encoding, or holds a control character; save the file as UTF-8, with LF or CRLF line ends")
	case name == "" || secret == "":
		err = errors.New("want name:hash, as htpasswd -B writes it, or name:password")
	default:
		c, err = parseCredential(secret)
	}
	return name, c, err
}

func parseCredential(secret string) (credential, error) {
	if match := bcryptHash.FindStringSubmatch(secret); match != nil {
		hash := []byte(match[1])
		cost, err := bcrypt.Cost(hash)
		if err != nil || cost > highestCost {
			return credential{}, fmt.Errorf("the cost of a bcrypt hash must be from %d to %d", bcrypt.MinCost, highestCost)
		}
		return credential{hash: hash, cost: cost}, nil
	}
	const remedy = "; set the password with htpasswd -B"
	switch {
	case strings.HasPrefix(secret, "$2"):
		return credential{}, errors.New("this is not a whole bcrypt hash, which has 60 characters" + remedy)
	case otherHash.MatchString(secret):
		return credential{}, errors.New("this looks like a hash of another kind than bcrypt" + remedy)
	case cryptHash.MatchString(secret):
		return credential{}, errors.New("these 13 characters cannot be told from a hash from crypt, which is not accepted" + remedy)
	case len(secret) < shortestPassword:
		return credential{}, fmt.Errorf("a password in plain text needs at least %d characters, and a hash must be bcrypt's"+remedy, shortestPassword)
	}
	return credential{password: secret}, nil
}
