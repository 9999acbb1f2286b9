#pragma once

#include "baton/routing/eligibility.h"
#include "baton/routing/survey.h"

namespace baton::routing {

RoleSurvey survey_role(std::span<const WorkerSpec> all, Role role);

}  // namespace baton::routing
