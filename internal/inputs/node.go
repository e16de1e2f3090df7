package inputs

import (
	"cmp"
	"slices"
	"strings"

	"eksjoin-doctor/internal/evidence"
	"eksjoin-doctor/internal/logs"
	"eksjoin-doctor/internal/status"
)

// addNode joins the status output, the user data and the node's own logs to what else was read.
func (r *reader) addNode() error {
	for _, file := range r.manifests {
		if !r.status.ReadDocuments(status.Text{Source: file.Name, Body: file.Text}) {
			r.gaps = append(r.gaps, evidence.Gap{Source: file.Name, Reason: "it is not a valid manifest", Essential: true})
		}
	}
	if err := r.status.AddTo(&r.built, r.evidenceReader); err != nil {
		return err
	}
	r.addQuoted()
	for _, events := range r.status.Events {
		r.instance.Logs = append(r.instance.Logs, r.evidenceReader.Excerpt(events))
	}
	if len(r.templates) == 1 {
		r.built.Group("").Own = &r.templates[0]
	}
	if machine := r.instance.Machine; machine != nil {
		r.built.Group("").OS = machine.OS
	}
	r.built.AddInstances(r.withLogs(evidence.MergeSightings(r.status.Sightings(r.evidenceReader))))
	gaps := slices.Concat(r.gaps, r.status.Gaps)
	if len(r.built.Cluster.Groups) > 1 {
		r.built.Cluster.Gaps = append(r.built.Cluster.Gaps, gaps...)
		return nil
	}
	group := r.built.Group("")
	group.Gaps = append(group.Gaps, gaps...)
	return nil
}

// withLogs gives the logs to the instance that they are of, or else to one of their own.
func (r *reader) withLogs(sightings []evidence.Sighting) []evidence.Sighting {
	own := r.instance
	if len(own.Logs) == 0 && own.Machine == nil {
		return sightings
	}
	at := ownerOf(own, sightings)
	if at < 0 {
		return append(sightings, evidence.Sighting{Instance: own, IsSubject: true})
	}
	instance := &sightings[at].Instance
	instance.ID = cmp.Or(instance.ID, own.ID)
	instance.Machine = own.Machine
	instance.Logs = append(own.Logs, instance.Logs...)
	sightings[at].IsSubject = true
	return sightings
}

// ownerOf finds the instance that the logs name. Logs that name none go to the only one that is not
// Ready, and never to a Ready one, which would clear their faults.
func ownerOf(own evidence.Instance, sightings []evidence.Sighting) int {
	if len(sightings) == 0 {
		return -1
	}
	journals := logs.ReadNodes(own.Logs)
	if len(journals) > 1 {
		return -1 // the analysis pairs them by host
	}
	words, hasHost := wordsOf(own)
	var named, unready []int
	for i, s := range sightings {
		if slices.ContainsFunc(s.Instance.Names(), func(name string) bool { return words[name] }) {
			named = append(named, i)
		}
		isComparable := hasHost && s.Instance.Node.Value != nil && s.Instance.Node.Value.Name != "" && !s.Masked
		isOther := isComparable || own.ID != "" && s.Instance.ID != ""
		if !s.Instance.IsReady() && !isOther {
			unready = append(unready, i)
		}
	}
	switch {
	case len(named) == 1:
		return named[0]
	case len(named) == 0 && len(unready) == 1:
		return unready[0]
	}
	return -1
}

// wordsOf returns the instance IDs and host names in an instance's logs.
func wordsOf(own evidence.Instance) (words map[string]bool, hasHost bool) {
	words = map[string]bool{own.ID: true}
	endsName := func(r rune) bool { return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') }
	for _, log := range own.Logs {
		for _, line := range log.Lines {
			for word := range strings.FieldsFuncSeq(line.Text, endsName) {
				if isHost := strings.HasPrefix(word, "ip-"); isHost || strings.HasPrefix(word, "i-") {
					words[word] = true
					hasHost = hasHost || isHost
				}
			}
		}
	}
	return words, hasHost
}
