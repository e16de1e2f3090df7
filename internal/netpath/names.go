package netpath

import (
	"strings"

	"eksjoin-doctor/internal/evidence"
)

// This file words the names of services and resources for messages.

// serviceNames holds what AWS calls each service, by the name of its VPC endpoint.
var serviceNames = map[string]string{
	"ec2":      "EC2",
	"ecr.api":  "ECR",
	"ecr.dkr":  "ECR",
	"eks":      "EKS",
	"eks-auth": "EKS Auth",
	"s3":       "S3",
	"sts":      "STS",
}

// DestinationName returns the words for a path's destination, such as "EC2" or "the API server".
func DestinationName(to string) string {
	if name, isService := serviceNames[to]; isService {
		return name
	}
	return "the " + to
}

// endpointLabel returns the words for a service's VPC endpoint. ECR has two, so they keep their own names.
func endpointLabel(service string) string {
	if strings.HasPrefix(service, "ecr.") {
		return "the " + service + " VPC endpoint"
	}
	return "the " + DestinationName(service) + " VPC endpoint"
}

// SecurityGroupName returns a security group's name with its ID, or only its ID if the name is not known.
func SecurityGroupName(vpc *evidence.VPC, id string) string {
	if group, _ := findSecurityGroup(vpc, id); group.Name != "" {
		return group.Name + " (" + id + ")"
	}
	return id
}
