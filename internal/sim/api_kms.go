package sim

import (
	"cmp"
)

// This file answers KMS's calls about keys, their policies and their grants.

type keyInput struct{ KeyID, Marker string }

// withKey makes a handler that first finds the request's key.
func withKey(answer func(*request, keyInput, *Key) ([]byte, *awsError)) handler {
	return func(req *request) ([]byte, *awsError) {
		in := jsonInput[keyInput](req)
		if key := req.Keys[in.KeyID]; key != nil {
			return answer(req, in, key)
		}
		return nil, badRequest("NotFoundException", "Key '%s' does not exist", in.KeyID)
	}
}

func describeKey(req *request, in keyInput, key *Key) ([]byte, *awsError) {
	return reply(req, object("KeyMetadata", map[string]string{
		"AWSAccountId": cmp.Or(key.Owner, req.account),
		"KeyId":        in.KeyID,
		"Arn":          in.KeyID,
		"KeyState":     "Enabled",
		"KeyManager":   "CUSTOMER",
	}))
}

func getKeyPolicy(req *request, _ keyInput, key *Key) ([]byte, *awsError) {
	if key.Owner != "" { // KMS does not show a key's policy to another account.
		return nil, req.accessDenied()
	}
	return reply(req, struct{ Policy string }{key.Policy})
}

func listGrants(r *request, in keyInput, key *Key) ([]byte, *awsError) {
	return jsonPage(r, "Grants", objectsWith("GranteePrincipal", key.Grantees...), in.Marker, "NextMarker", 100)
}

var kmsHandlers = map[string]handler{
	"DescribeKey":  withKey(describeKey),
	"GetKeyPolicy": withKey(getKeyPolicy),
	"ListGrants":   withKey(listGrants),
}
