package loader

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rediboot/rediboot/properties/internal/bind"
	"github.com/rediboot/rediboot/properties/internal/tree"
)

const (
	keyOnProfile  = "spring.config.activate.on-profile"
	keyOnPlatform = "spring.config.activate.on-cloud-platform"
)

// A profile's name becomes part of a file name, so it may hold no separator.
var profileName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+@-]*$`)

// chooseProfiles sets l.profiles, lowest precedence first, from the sources that depend on no profile.
func (l *loader) chooseProfiles() error {
	scope := l.scope()
	b := bind.New(scope, "")
	names := func(v tree.View, key string) []string {
		var list []string
		b.Bind(v.At(key), key, &list)
		list = slices.DeleteFunc(list, func(name string) bool { return name == "" })
		for _, name := range list {
			if !profileName.MatchString(name) {
				b.Fail(key, errors.New("a profile name may hold only letters, digits and - _ . + @"))
			}
		}
		return list
	}
	var chosen []string
	for _, source := range scope.Sources {
		chosen = append(chosen, names(tree.View{source}, "spring.profiles.include")...)
	}
	chosen = append(chosen, names(scope.Sources, "spring.profiles.active")...)
	if len(chosen) == 0 {
		chosen = []string{"default"}
		if list := names(scope.Sources, "spring.profiles.default"); list != nil {
			chosen = list
		}
	}
	l.profiles = []string{}
	for len(chosen) > 0 && b.Err() == nil {
		name := chosen[0]
		if chosen = chosen[1:]; slices.Contains(l.profiles, name) {
			continue
		}
		if len(l.profiles) == maxProfiles {
			return fmt.Errorf("spring.profiles: past the limit of %d active profiles", maxProfiles)
		}
		l.profiles = append(l.profiles, name)
		chosen = append(names(scope.Sources, "spring.profiles.group."+name), chosen...)
	}
	return b.Err()
}

// inspect reads the conditions of a document and rejects keys that would come too late in it.
func (l *loader) inspect(d *document) error {
	v := tree.View{d.root}
	if n := v.At("spring.profiles").Value(); n != nil && !n.Blank() || len(v.At("spring.profiles[0]")) > 0 {
		return fmt.Errorf("%s: spring.profiles takes keys under it, such as \"active: prod\"; to make a document depend on a profile, use %s", v.At("spring.profiles")[0].Origin, keyOnProfile)
	}
	var err error
	if d.onProfile, err = l.list(v, keyOnProfile); err != nil {
		return err
	}
	if len(d.onProfile) > 0 {
		if _, err := Accepts(strings.Join(d.onProfile, ","), nil); err != nil {
			return fmt.Errorf("%s: %s: %w", v.At(keyOnProfile)[0].Origin, keyOnProfile, err)
		}
	}
	if l.profiles != nil || len(d.onProfile) > 0 {
		for _, key := range []string{"spring.profiles.active", "spring.profiles.include", "spring.profiles.default"} {
			if found := v.At(key); len(found) > 0 {
				return fmt.Errorf("%s: %s cannot be set in configuration that itself depends on a profile; use spring.profiles.group", found[0].Origin, key)
			}
		}
	}
	platform, err := l.list(v, keyOnPlatform)
	if err == nil && len(platform) > 0 {
		d.offPlatform = tree.Segment{Name: platform[0]}.ID() != l.platform()
	}
	return err
}

// platform names the cloud platform, from the variables by which Spring Boot knows it.
func (l *loader) platform() string {
	if n := l.scope().Sources.At("spring.main.cloud-platform").Value(); n != nil {
		return tree.Segment{Name: n.Text}.ID()
	}
	for _, p := range [][2]string{
		{"cloudfoundry", "VCAP_APPLICATION"},
		{"cloudfoundry", "VCAP_SERVICES"},
		{"heroku", "DYNO"},
		{"sap", "HC_LANDSCAPE"},
		{"nomad", "NOMAD_ALLOC_ID"},
		{"kubernetes", "KUBERNETES_SERVICE_HOST"},
		{"azureappservice", "WEBSITE_SITE_NAME"},
	} {
		if _, ok := l.variable(p[1]); ok {
			return p[0]
		}
	}
	return "none"
}

func (l *loader) active(d *document) bool {
	if d.offPlatform || len(d.onProfile) == 0 {
		return !d.offPlatform
	}
	if l.profiles != nil && d.accepted == nil {
		ok, _ := Accepts(strings.Join(d.onProfile, ","), l.profiles) // inspect has checked the syntax.
		d.accepted = &ok
		if at := (tree.View{d.root}).At(keyOnProfile)[0].Origin; !ok {
			l.notes = append(l.notes, fmt.Sprintf("%s: the document is skipped, because the profiles %v do not meet its on-profile", at, l.profiles))
		}
	}
	return d.accepted != nil && *d.accepted
}
