; What was simplified in the meaning of Sub.
; `unsat` shows: (1 = 1) = true and (M = M) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (= (= 1 1) true) (= (= n1 n1) true))))
(check-sat)
