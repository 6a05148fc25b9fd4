; What was simplified in the meaning of RMSNormalization.
; `unsat` shows: (1 = 1) = true and (M = M) = true and (N = N) = true and (N = 0) = false and (1 <= N) = true and (N <= 0) = false and 1*N = N
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(assert (not (and (and (= (= 1 1) true) (and (= (= n1 n1) true) (= (= n2 n2) true))) (and (and (= (= (to_real n2) 0.0) false) (= (<= 1 n2) true)) (and (= (<= n2 0) false) (= (* 1 n2) n2))))))
(check-sat)
