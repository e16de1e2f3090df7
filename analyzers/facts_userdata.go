package analyzers

import (
	"strings"

	"eksjoin-doctor/internal/boot"
	"eksjoin-doctor/internal/evidence"
)

// This file finds the user data of a node, and has package boot work out what the node will do with it.
// That is called a replay. Nothing is run.

// replayUserData finds the node's user data and the user's own text of it, and replays both.
func replayUserData(p *pass) {
	if template := userTemplate(p); template != nil && template.UserData.Known {
		p.userText = &template.UserData.Value
	}
	if p.instance != nil && hasOwnUserData(p.instance) {
		p.userData = &p.instance.UserData.Value
	} else if p.template != nil && p.template.UserData.Known {
		p.userData = &p.template.UserData.Value
	}
	isSameText := p.userData != nil && p.userText != nil && p.userData.Text == p.userText.Text
	if isSameText && !p.group.Kind.AddsBootstrap() {
		p.userData = p.userText
	}
	p.bootPlan = cachedReplay(p, p.userData)
	p.userPlan = cachedReplay(p, p.userText)
}

// hasOwnUserData says whether the instance's user data was read. EC2 answers that a terminated
// instance has none, whatever it had, so that answer does not count.
func hasOwnUserData(instance *evidence.Instance) bool {
	return instance.UserData.Known && (!instance.Gone() || instance.UserData.Value.Text != "")
}

// userTemplate is the version of the user's launch template that the node came from. After an update
// that was rolled back, that may be the version that was tried, and not the group's.
func userTemplate(p *pass) *evidence.Template {
	tried := triedTemplate(p.group)
	if tried == nil || p.instance == nil {
		return p.group.UserTemplate
	}
	update, _ := failedUpdate(p.group)
	if p.template != p.group.NextTemplate && !p.instance.LaunchedAt.Before(update.At) {
		return tried
	}
	return p.group.UserTemplate
}

// planKey is all that differs between two replays in one group.
type planKey struct {
	document       evidence.Document
	os             evidence.OS
	amiName        string
	amiRelease     string
	kubeletVersion string
}

// cachedReplay works out what the node does with a document as its user data. It returns nil if
// there is no document, and for Auto Mode, which takes no user data.
func cachedReplay(p *pass, document *evidence.Document) *boot.Plan {
	if document == nil || p.group.Kind == evidence.AutoMode {
		return nil
	}
	key := planKey{*document, p.launch.os, p.launch.image.Name, p.launch.release, kubeletVersion(p)}
	if plan, done := p.cache.plans[key]; done {
		return plan
	}
	input := boot.Input{
		UserData:       key.document,
		OS:             key.os,
		Kind:           p.group.Kind,
		Cluster:        p.cluster,
		AMIName:        key.amiName,
		AMIRelease:     key.amiRelease,
		KubeletVersion: key.kubeletVersion,
		ClassFamily:    p.group.OS,
	}
	if p.group.UserTemplate != nil {
		input.ClassKubelet = p.group.UserTemplate.Kubelet
	}
	p.cache.plans[key] = boot.Replay(input)
	return p.cache.plans[key]
}

// citeUserData cites a line of the user data that the node runs. If the user wrote that line, it
// gives the line's number in their own text, without what EKS adds.
func citeUserData(p *pass, origin boot.Origin) Evidence {
	cited := Evidence{
		Source: origin.Source,
		Line:   origin.Line,
		Text:   origin.Text,
		Offset: origin.Column,
		Length: origin.Width,
	}
	if p.userText == nil || p.userData == nil {
		return cited
	}
	if origin.Source != p.userData.Source || origin.Source == p.userText.Source {
		return cited
	}
	// EKS keeps the user's lines in order, so the nth copy of a line is the nth in their text too.
	copiesAbove := 0
	for i, line := range splitLines(p.userData.Text) {
		if i+1 < origin.Line && line == origin.Text {
			copiesAbove++
		}
	}
	for i, line := range splitLines(p.userText.Text) {
		if line != origin.Text {
			continue
		}
		if copiesAbove == 0 {
			cited.Source = p.userText.Source
			cited.Line = i + 1
			break
		}
		copiesAbove--
	}
	return cited
}

// splitLines splits a text, and drops the line ends.
func splitLines(text string) []string {
	return strings.Split(strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
}
